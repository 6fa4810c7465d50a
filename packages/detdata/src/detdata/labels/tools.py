"""The JSON of labelCloud, SUSTechPOINTS, Supervisely and ARKitScenes, with keys in lower case."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from detdata.files import DataError, reading
from detdata.geometry import wrap
from detdata.records import Labels

_MAX_TILT = np.radians(15)
_ARKIT_CLASSES = {
    *("cabinet", "refrigerator", "shelf", "stove", "bed", "sink", "washer", "toilet", "bathtub"),
    *("oven", "dishwasher", "fireplace", "stool", "chair", "table", "tv_monitor", "sofa"),
}


def parse_labelcloud(document: Any, path: Path) -> Labels:
    objects, boxes = document["objects"], []
    angles = np.array([_xyz(o["rotations"]) for o in objects if "vertices" not in o]).reshape(-1, 3)
    unit = np.pi / 180 if _in_degrees(angles, path) else 1
    for one in objects:
        if "vertices" in one:
            corners = np.array(one["vertices"], float)
            axes = corners[[3, 1, 4]] - corners[0]
            boxes.append(_from_axes(corners.mean(0), np.linalg.norm(axes, axis=1), axes, path))
        else:
            size = [one["dimensions"][side] for side in ("length", "width", "height")]
            boxes.append(
                _from_angles(_xyz(one["centroid"]), size, _xyz(one["rotations"]) * unit, path)
            )
    return checked(boxes, [one["name"] for one in objects], path)


def parse_sustech(document: Any, path: Path) -> Labels:
    parts = (
        [_xyz(one["psr"][key]) for key in ("position", "scale", "rotation")] for one in document
    )
    boxes = [_from_angles(centre, size, angles, path) for centre, size, angles in parts]
    return checked(boxes, [one["obj_type"] for one in document], path)


def parse_supervisely(document: Any, path: Path) -> Labels:
    """CVAT exports this too. Angles are in radians."""
    classes = {one["key"]: one["classtitle"] for one in document["objects"]}
    figures, boxes = document["figures"], []
    for figure in figures:
        if (kind := figure.get("geometrytype", "cuboid_3d")) != "cuboid_3d":
            raise DataError(f"{path} has a figure of the kind {kind}. Export cuboids alone")
        parts = (_xyz(figure["geometry"][key]) for key in ("position", "dimensions", "rotation"))
        centre, size, angles = parts
        boxes.append(_from_angles(centre, size, angles, path))
    return checked(boxes, [classes[figure["objectkey"]] for figure in figures], path)


def parse_arkit(document: Any, path: Path) -> Labels:
    boxes, names = [], []
    for one in document["data"]:
        name, box = re.sub("[ /-]", "_", one["label"]), one["segments"]["obbaligned"]
        if name in _ARKIT_CLASSES:
            axes = np.reshape(box["normalizedaxes"], (3, 3))
            boxes.append(_from_axes(box["centroid"], box["axeslengths"], axes, path))
            names.append(name)
    return checked(boxes, names, path)


def checked(boxes: list[list[float]], names: list[str], path: Path) -> Labels:
    table = np.array(boxes, float).reshape(-1, 7)
    for index, box in enumerate(table):
        if not np.isfinite(box).all() or (box[3:6] <= 0).any():
            raise DataError(
                f"{path}: box {index + 1} needs finite numbers and positive sizes. Correct it"
            )
        if names[index] is None or not str(names[index]).strip():
            raise DataError(f"{path}: box {index + 1} has no class. Give it one")
    table[:, 6] = wrap(table[:, 6])
    return Labels(table, tuple(str(name).strip() for name in names))


def _xyz(record: dict[str, float]) -> Any:
    return np.array([record[axis] for axis in "xyz"], float)


def labelcloud_format(path: Path) -> str | None:
    """What labelCloud's _classes.json beside a label file says, if there is one."""
    settings = path.with_name("_classes.json")
    if not settings.exists():
        return None
    with reading(settings, "labelCloud class file"):
        return json.loads(settings.read_bytes()).get("format")


def _in_degrees(angles: Any, path: Path) -> bool:
    if (form := labelcloud_format(path)) in ("centroid_abs", "centroid_rel"):
        return form == "centroid_abs"
    # Degrees run from 0 to 360, and radians from -pi to pi.
    if (np.abs(angles) > np.pi + 1e-6).any() or not angles.any():
        return True
    if (angles < 0).any():
        return False
    raise DataError(
        f"{path} may be in degrees or radians. Put labelCloud's _classes.json beside it"
    )


def _from_angles(centre: Any, size: Any, angles: Any, path: Path) -> list[float]:
    _require_upright(np.cos(angles[0]) * np.cos(angles[1]), path)
    return [*centre, *size, angles[2]]


def _from_axes(centre: Any, size: Any, axes: Any, path: Path) -> list[float]:
    _require_upright(axes[2, 2] / np.linalg.norm(axes[2]), path)
    return [*centre, *size, np.arctan2(axes[0, 1], axes[0, 0])]


def _require_upright(vertical: float, path: Path) -> None:
    """Slight tilts come from drawing by hand, and are dropped."""
    if abs(vertical) < np.cos(_MAX_TILT):
        raise DataError(f"{path} has a box tilted by over 15 degrees. Boxes may turn only about z")
