"""Boxes as points, for viewers that show only point clouds."""

from itertools import product

import numpy as np

from detdata.colours import class_colour
from detdata.frames import Placement
from detdata.geometry import turn_matrix
from detdata.records import Labels, Scan
from detdata.settings import Up

_STEPS = np.linspace(-0.5, 0.5, 100)
_EDGES = np.concatenate(
    [
        np.roll(np.column_stack(np.broadcast_arrays(_STEPS, a, b)), axis, 1)
        for axis, a, b in product(range(3), (-0.5, 0.5), (-0.5, 0.5))
    ]
)


def with_outlines(scan: Scan, labels: Labels, up: Up) -> Scan:
    """The scan with points along the edges of its boxes, in a colour for each class."""
    upright = Placement(up)
    xyz, rgb = (
        [scan.xyz],
        [np.full(scan.xyz.shape, 0.6, np.float32) if scan.rgb is None else scan.rgb],
    )
    for box, name in zip(upright.boxes(labels.boxes), labels.names, strict=True):
        xyz.append(upright.move_back(_EDGES * box[3:6] @ turn_matrix(box[6]).T + box[:3]))
        rgb.append(np.tile(np.array(class_colour(name), np.float32) / 255, (len(_EDGES), 1)))
    return Scan(np.concatenate(xyz), np.concatenate(rgb))
