"""Facts of ScanNet and SUN RGB-D."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detdata.layouts.scannet_splits import in_official_order
from detdata.records import Dataset, Entry, Floats, Scene

# The classes in their usual order, with the mean sizes that published models decode against.
SCANNET_SIZES = {
    "cabinet": (0.769667, 0.811602, 0.925737),
    "bed": (1.876858, 1.842560, 1.193157),
    "chair": (0.613280, 0.614861, 0.718270),
    "sofa": (1.395501, 1.512155, 0.834436),
    "table": (0.979496, 1.067515, 0.632969),
    "door": (0.531663, 0.595558, 1.750015),
    "window": (0.962471, 0.724623, 1.148187),
    "bookshelf": (0.832219, 1.049094, 1.687566),
    "picture": (0.211322, 0.420616, 0.537285),
    "counter": (1.444007, 1.897083, 0.269857),
    "desk": (1.029426, 1.404080, 0.875543),
    "curtain": (1.376641, 0.655218, 1.681313),
    "refrigerator": (0.665082, 0.711119, 1.298853),
    "showercurtrain": (0.419992, 0.379069, 1.751397),
    "toilet": (0.593596, 0.591249, 0.739190),
    "sink": (0.508676, 0.506561, 0.301362),
    "bathtub": (1.151153, 1.054630, 0.497068),
    "garbagebin": (0.475353, 0.492495, 0.580212),
}
SUNRGBD_SIZES = {
    "bed": (2.114256, 1.620300, 0.927272),
    "table": (0.791118, 1.279516, 0.718182),
    "sofa": (0.923508, 1.867419, 0.845495),
    "chair": (0.591958, 0.552978, 0.827272),
    "toilet": (0.699104, 0.454178, 0.756250),
    "desk": (0.695190, 1.346299, 0.736364),
    "dresser": (0.528526, 1.002642, 1.172878),
    "night_stand": (0.500618, 0.632163, 0.683424),
    "bookshelf": (0.404671, 1.071108, 1.688889),
    "bathtub": (0.765840, 1.398258, 0.472728),
}
SCANNET_CLASSES, SUNRGBD_CLASSES = tuple(SCANNET_SIZES), tuple(SUNRGBD_SIZES)
SCANNET_NYU40 = dict(
    zip((*range(3, 13), 14, 16, 24, 28, 33, 34, 36, 39), SCANNET_CLASSES, strict=True)
)


SPLIT_SIZES = {"scannet": (1201, 312), "sunrgbd": (5285, 5050)}


def scannet(
    layout: str, train: Sequence[Entry], val: Sequence[Entry], notes: tuple[str, ...] = ()
) -> Dataset:
    train = in_official_order(train)
    return Dataset(
        f"ScanNet in {layout}", SCANNET_CLASSES, train, val, "room", "scannet", "v2", notes
    )


def sunrgbd(
    layout: str,
    train: Sequence[Entry],
    val: Sequence[Entry],
    version: str,
    notes: tuple[str, ...] = (),
) -> Dataset:
    description = f"SUN RGB-D in {layout}, with {version} labels"
    return Dataset(description, SUNRGBD_CLASSES, train, val, "camera", "sunrgbd", version, notes)


def sunrgbd_boxes(names: Sequence[str], numbers: Floats) -> tuple[Floats, tuple[str, ...]]:
    """From centroids, half sizes (y before x) and directions. Other classes are dropped."""
    rows = numbers.reshape(-1, 8)[np.array([name in SUNRGBD_CLASSES for name in names], bool)]
    boxes = np.column_stack(
        [rows[:, :3], 2 * np.abs(rows[:, [4, 3, 5]]), np.arctan2(rows[:, 7], rows[:, 6])]
    )
    return boxes, tuple(name for name in names if name in SUNRGBD_CLASSES)


def with_owners(scene: Scene, instances: NDArray[Any], nyu40: NDArray[Any]) -> Scene:
    """Give each ScanNet instance of a detected class the box nearest the middle of its points."""
    if not len(instances) == len(nyu40) == len(scene.xyz):
        raise ValueError(f"it has {len(instances):,} entries for {len(scene.xyz):,} points")
    owners = np.full(len(instances), -1)
    rows = np.flatnonzero(np.isin(nyu40, list(SCANNET_NYU40)))
    if len(rows) and len(scene.boxes):
        rows = rows[np.argsort(instances[rows].astype(np.uint16), kind="stable")]
        starts = np.flatnonzero(np.diff(instances[rows].astype(np.int64), prepend=-1))
        xyz = scene.xyz.take(rows, 0)
        middles = (np.minimum.reduceat(xyz, starts) + np.maximum.reduceat(xyz, starts)) / 2
        nearest = np.linalg.norm(middles[:, None] - scene.boxes[:, :3], axis=2).argmin(1)
        owners[rows] = np.repeat(nearest, np.diff(starts, append=len(rows)))
    return replace(scene, owners=owners)
