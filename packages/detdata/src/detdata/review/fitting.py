"""Shrinking a box onto its points."""

from collections.abc import Sequence

import numpy as np

from detdata.frames import thinned, trimmed_bounds
from detdata.geometry import inside, turn_matrix
from detdata.records import Floats

_FLOOR_BAND = 0.05
"""Metres. Points this near a floor belong to it."""
_STANDING = 0.25
"""Metres. Legs and plinths are often missed, so what ends this low stands on the floor."""
_FEWEST = 5
_THINNEST = 0.02
_TURNS = np.radians(sorted(np.arange(-45, 45, 0.5), key=abs))
"""The least first, so that it wins a tie."""


def fit_box(xyz: Floats, box: Floats, floors: Sequence[float], turn: bool) -> Floats | None:
    """The tightest box around those of (N, 3) points that `box` holds, without floor and strays.

    `floors` are heights. With `turn`, it takes the yaw that gives the least footprint. None if the
    box holds too few points.
    """
    near = xyz[np.abs(xyz[:, 0] - box[0]) <= np.hypot(box[3], box[4]) / 2]
    held = thinned(near[inside(near, box)], 10_000)
    held = held[(np.abs(held[:, 2:] - floors) > _FLOOR_BAND).all(1)] - box[:3]
    if len(held) < _FEWEST:
        return None

    def bounds(yaw: float) -> tuple[Floats, Floats]:
        return trimmed_bounds(held @ turn_matrix(yaw))

    yaws = box[6] + _TURNS if turn else box[6:]
    yaw = min(yaws, key=lambda yaw: np.subtract(*bounds(yaw))[:2].prod())
    low, high = bounds(yaw)
    for floor in np.subtract(floors, box[2]):
        if -box[5] / 2 - _FLOOR_BAND <= floor <= low[2] <= floor + _STANDING:
            low[2] = floor
    centre = box[:3] + turn_matrix(yaw) @ (low + high) / 2
    return np.array([*centre, *np.maximum(high - low, _THINNEST), yaw])
