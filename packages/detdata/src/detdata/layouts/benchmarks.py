"""Facts of ScanNet and SUN RGB-D."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detdata.records import Scene

SCANNET_NYU40 = {
    3: "cabinet",
    4: "bed",
    5: "chair",
    6: "sofa",
    7: "table",
    8: "door",
    9: "window",
    10: "bookshelf",
    11: "picture",
    12: "counter",
    14: "desk",
    16: "curtain",
    24: "refrigerator",
    28: "showercurtrain",  # the benchmark's own spelling
    33: "toilet",
    34: "sink",
    36: "bathtub",
    39: "garbagebin",
}
SCANNET_CLASSES = tuple(SCANNET_NYU40.values())
SUNRGBD_CLASSES = (
    "bed",
    "table",
    "sofa",
    "chair",
    "toilet",
    "desk",
    "dresser",
    "night_stand",
    "bookshelf",
    "bathtub",
)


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
