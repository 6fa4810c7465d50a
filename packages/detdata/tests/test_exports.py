import csv
import itertools
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import detdata
from detdata.frames import METRES

NAMES = "chair", "chair", '=HYPERLINK("x")', "Tür/é'\\ %<x>%\n100%%d"
SHOWN = [name.replace("\n", " ") for name in NAMES]
FRAMES = [("z", "m"), ("y", "mm"), ("-x", "ft"), ("-y", 0.37)]


@pytest.fixture(params=FRAMES, ids=str)
def labels(request):
    """In survey coordinates."""
    up, units = request.param
    rng = np.random.default_rng(0)
    boxes = rng.uniform([-5] * 3 + [0.2] * 3 + [-3], [5] * 3 + [2] * 3 + [3], (4, 7))
    boxes[:, :3] += 512_345.678, 5_412_345.678, 321
    boxes[:, :6] /= METRES.get(units, units)
    return detdata.Labels(boxes, NAMES, np.array([0.9, 0.8, 0.7, 0.6]), units, up)


def assert_corners(actual, labels, index):
    """By the label file's own definition, to a tenth of a millimetre."""
    box = labels.boxes[index]
    axis = np.eye(3)["xyz".index(labels.up[-1])] * (-1 if "-" in labels.up else 1)
    local = np.array([*itertools.product([-0.5, 0.5], repeat=3)]) * box[3:6]
    gaps = cdist(Rotation.from_rotvec(box[6] * axis).apply(local) + box[:3], actual)
    assert max(gaps.min(0).max(), gaps.min(1).max()) * METRES.get(labels.units, labels.units) < 1e-4


def test_csv(labels, tmp_path):
    unscored = replace(labels, scores=None)
    (path,) = detdata.export_labels({"a": labels, "@b": unscored}, tmp_path, ["csv"])
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows[:4]] == [*SHOWN[:2], f"'{SHOWN[2]}", SHOWN[3]]
    assert [(row["scan"], row["score"]) for row in rows[::4]] == [("a", "0.9"), ("'@b", "")]
    numbers = np.array([[*row.values()][3:10] for row in rows[:4]], float)
    assert np.abs(numbers - labels.boxes).max() < 1e-6


def test_glb(labels, tmp_path):
    (path,) = detdata.export_labels({"a": labels}, tmp_path, ["glb"])
    scene = trimesh.load_scene(path)
    assert len(scene.graph.nodes_geometry) == 4
    for index, (name, number) in enumerate(zip(SHOWN, [1, 2, 1, 1], strict=True)):
        matrix, mesh = scene.graph[f"{name} {number}"]
        assert scene.geometry[mesh].metadata["label"] == name
        corners = trimesh.transform_points(scene.geometry[mesh].vertices, matrix)
        assert_corners(corners, labels, index)


def test_dxf(labels, tmp_path):
    ezdxf = pytest.importorskip("ezdxf")
    (path,) = detdata.export_labels({"a": labels}, tmp_path, ["dxf"])
    drawing = ezdxf.readfile(path)
    assert not drawing.audit().has_errors
    assert drawing.units == {"m": 6, "mm": 4, "ft": 2, 0.37: 0}[labels.units]
    outlines = drawing.modelspace().query("LWPOLYLINE")
    assert [outline.get_xdata("DEST3D")[0].value for outline in outlines] == SHOWN
    for index, outline in enumerate(outlines):
        bottom = np.array([*outline.vertices_in_wcs()])
        top = bottom + np.array(outline.dxf.extrusion) * outline.dxf.thickness
        assert outline.closed
        assert_corners(np.vstack([bottom, top]), labels, index)
    assert drawing.modelspace().query("TEXT")[3].dxf.text.endswith("%%%<x>% 100%%%%%%d")


def test_ifc(labels, tmp_path):
    ifcopenshell = pytest.importorskip("ifcopenshell")
    from ifcopenshell import geom, validate
    from ifcopenshell.util import element, unit

    (path,) = detdata.export_labels({"a": labels}, tmp_path, ["ifc"])
    model, log = ifcopenshell.open(path), validate.json_logger()
    validate.validate(model, log)
    assert log.statements == []
    metres = unit.calculate_unit_scale(model)
    assert metres == pytest.approx(METRES.get(labels.units, labels.units))
    elements = sorted(model.by_type("IfcElement"), key=lambda one: one.id())
    assert [one.ObjectType for one in elements] == SHOWN
    assert [one.is_a() for one in elements[1:3]] == ["IfcFurniture", "IfcBuildingElementProxy"]
    assert element.get_pset(elements[0], "dest3d", "Score") == 0.9
    settings = geom.settings()
    settings.set("use-world-coords", True)
    for index, one in enumerate(elements):
        shape = geom.create_shape(settings, one)
        assert_corners(np.reshape(shape.geometry.verts, (-1, 3)) / metres, labels, index)


@pytest.mark.parametrize(
    ("form", "library"),
    [("csv", "csv"), ("glb", "trimesh"), ("dxf", "ezdxf"), ("ifc", "ifcopenshell")],
)
def test_only_unedited_exports_are_replaced_and_no_box_is_fine(form, library, tmp_path):
    pytest.importorskip(library)
    scans = {"a": detdata.Labels(np.empty((0, 7)), ())}
    for _ in range(2):
        (path,) = detdata.export_labels(scans, tmp_path, [form])
    path.write_text("mine")
    with pytest.raises(detdata.DataError, match="is edited"):
        detdata.export_labels(scans, tmp_path, [form])
    assert path.read_text() == "mine"
    detdata.export_labels(scans, tmp_path, [form], overwrite=True)
    assert path.read_bytes() != b"mine"


def test_a_missing_library_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ezdxf", None)
    with pytest.raises(detdata.DataError, match=r"Install detdata\[dxf\]"):
        detdata.export_labels({}, tmp_path, ["csv", "dxf"])
    assert list(tmp_path.iterdir()) == []
