"""Counting on a CPU. A block of points stays in the cache while the unsettled boxes meet it."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

_BLOCK = 1024


@njit(cache=True, nogil=True)
def _count(
    frames: NDArray[np.floating],
    points: NDArray[np.floating],
    found: NDArray[np.int64],
    enough: int,
) -> None:
    found[:] = 0
    for start in range(0, len(points), _BLOCK):
        xyz = np.ascontiguousarray(points[start : start + _BLOCK].T)
        for k in np.flatnonzero(found < enough):
            cx, cy, cz, hx, hy, hz, cos, sin = frames[k]
            inside = np.int32(0)
            for i in range(xyz.shape[1]):
                x, y, z = xyz[0, i] - cx, xyz[1, i] - cy, xyz[2, i] - cz
                flat = (abs(cos * x + sin * y) <= hx) & (abs(cos * y - sin * x) <= hy)
                inside = np.int32(inside + (flat & (abs(z) <= hz)))
            found[k] += inside


def count(frames: Tensor, points: Tensor, found: Tensor, enough: int) -> None:
    _count(frames.numpy(), points.numpy(), found.numpy(), enough)
