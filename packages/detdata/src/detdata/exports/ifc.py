"""IFC4: an element a box, in one storey."""

# An extra brings the library.
# mypy: disable-error-code="import-not-found"

from typing import Any

import ifcopenshell.api.aggregate
import ifcopenshell.api.context
import ifcopenshell.api.project
import ifcopenshell.api.pset
import ifcopenshell.api.root
import ifcopenshell.guid
from ifcopenshell import api

from detdata.exports.solids import Solid, printable, solids
from detdata.frames import METRES
from detdata.records import Labels
from detdata.settings import Units

_FURNITURE = "bed bookshelf cabinet chair counter desk dresser night_stand shelf sofa stool table"
_ENTITIES = {
    **dict.fromkeys(_FURNITURE.split(), "IfcFurniture"),
    **dict.fromkeys(["bathtub", "sink", "toilet"], "IfcSanitaryTerminal"),
    "door": "IfcDoor",
    "window": "IfcWindow",
    "refrigerator": "IfcElectricAppliance",
}
_PREFIXES: dict[Units, str | None] = {"m": None, "cm": "CENTI", "mm": "MILLI"}
_UNIT_NAMES: dict[Units, str] = {"ft": "foot", "in": "inch"}


def encode(labels: Labels, name: str) -> bytes:
    model: Any = api.project.create_file("IFC4")
    parent = api.root.create_entity(model, "IfcProject", name=printable(name))
    parent.UnitsInContext = model.createIfcUnitAssignment([_unit(model, labels.units or "m")])
    whole = api.context.add_context(model, "Model")
    body = api.context.add_context(model, "Model", "Body", "MODEL_VIEW", parent=whole)
    placement = None
    for level in "IfcSite", "IfcBuilding", "IfcBuildingStorey":
        child = api.root.create_entity(model, level, name=printable(name))
        api.aggregate.assign_object(model, [child], parent)
        placement = child.ObjectPlacement = model.createIfcLocalPlacement(placement, _origin(model))
        parent = child

    elements = [_element(model, solid, body, placement) for solid in solids(labels)]
    if elements:
        model.createIfcRelContainedInSpatialStructure(
            ifcopenshell.guid.new(), RelatedElements=elements, RelatingStructure=parent
        )
    return model.to_string().encode()


def _unit(model: Any, units: Units) -> Any:
    metric = model.createIfcSIUnit(None, "LENGTHUNIT", _PREFIXES.get(units), "METRE")
    if units in _PREFIXES:
        return metric
    metres = METRES[units] if isinstance(units, str) else float(units)
    return model.createIfcConversionBasedUnit(
        model.createIfcDimensionalExponents(1, 0, 0, 0, 0, 0, 0),
        "LENGTHUNIT",
        _UNIT_NAMES.get(units, "scan unit"),
        model.createIfcMeasureWithUnit(model.createIfcLengthMeasure(metres), metric),
    )


def _origin(model: Any) -> Any:
    return model.createIfcAxis2Placement3D(model.createIfcCartesianPoint([0.0, 0.0, 0.0]))


def _element(model: Any, solid: Solid, context: Any, storey: Any) -> Any:
    entity = _ENTITIES.get(solid.label.casefold(), "IfcBuildingElementProxy")
    element = api.root.create_entity(model, entity, name=solid.name)
    element.ObjectType = solid.label
    along, _, up = map(model.createIfcDirection, solid.axes.tolist())
    base = model.createIfcCartesianPoint(solid.base.tolist())
    axes = model.createIfcAxis2Placement3D(base, up, along)
    element.ObjectPlacement = model.createIfcLocalPlacement(storey, axes)

    length, width, height = solid.size.tolist()
    profile = model.createIfcRectangleProfileDef("AREA", XDim=length, YDim=width)
    upwards = model.createIfcDirection([0.0, 0.0, 1.0])
    block = model.createIfcExtrudedAreaSolid(profile, _origin(model), upwards, height)
    colour = model.createIfcColourRgb(None, *(part / 255 for part in solid.colour))
    style = model.createIfcSurfaceStyle(None, "BOTH", [model.createIfcSurfaceStyleShading(colour)])
    model.createIfcStyledItem(block, [style])
    shape = model.createIfcShapeRepresentation(context, "Body", "SweptSolid", [block])
    element.Representation = model.createIfcProductDefinitionShape(Representations=[shape])

    properties = {"Class": solid.label} | ({} if solid.score is None else {"Score": solid.score})
    api.pset.edit_pset(model, api.pset.add_pset(model, element, "dest3d"), properties=properties)
    return element
