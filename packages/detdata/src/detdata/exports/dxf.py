"""DXF: a closed polyline a box, as thick as the box is high, on its class's layer."""

# An extra brings the library.
# mypy: disable-error-code="import-not-found"

import io
import re

from ezdxf import zoom
from ezdxf.enums import TextEntityAlignment
from ezdxf.filemanagement import new
from ezdxf.math import OCS

from detdata.exports.solids import solids
from detdata.records import Labels

_APPLICATION = "DEST3D"
_UNITS: dict[str | float, int] = {"in": 1, "ft": 2, "mm": 4, "cm": 5, "m": 6}
"""Values of $INSUNITS. 0 is none."""
_LONGEST = 255
_SIDES = (-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)


def encode(labels: Labels, name: str) -> bytes:
    drawing = new("R2010", units=_UNITS.get(labels.units or "m", 0))
    drawing.appids.add(_APPLICATION)
    space = drawing.modelspace()
    for solid in solids(labels):
        label = solid.label[:_LONGEST]
        layer = re.sub(r'[<>/\\":;?*|,=`]', "_", label)
        if layer not in drawing.layers:
            drawing.layers.add(layer).rgb = solid.colour
        # Flat entities are given in the axes of their own plane.
        plane = OCS(solid.axes[2])
        look = {"layer": layer, "extrusion": plane.uz}
        base = plane.from_wcs(solid.base)
        corners = (solid.base + (side * solid.size[:2]) @ solid.axes[:2] for side in _SIDES)
        outline = space.add_lwpolyline(
            [plane.from_wcs(corner).vec2 for corner in corners],
            close=True,
            dxfattribs=look | {"elevation": base.z, "thickness": solid.size[2]},
        )
        score = [] if solid.score is None else [(1040, solid.score)]
        outline.set_xdata(_APPLICATION, [(1000, label), *score])
        height = float(solid.size[:2].max()) / 10
        text = space.add_text(_literal(label), height=height, dxfattribs=look)
        text.set_placement(base, align=TextEntityAlignment.MIDDLE_CENTER)
    if labels.names:
        zoom.extents(space, 1.2)  # or a survey would open on the empty origin
    stream = io.StringIO()
    drawing.write(stream)
    return drawing.encode(stream.getvalue())


def _literal(text: str) -> str:
    """In CAD text, %% starts a code, %< a field, and ^ a control character."""
    return re.sub("%(?=[%<])|(?<=%)%", "%%%", text).replace("^", "^ ")
