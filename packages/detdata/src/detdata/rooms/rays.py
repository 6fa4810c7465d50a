"""Casting rays at furniture, which gives a scan its shadows."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from detdata.records import Floats
from detdata.rooms.furniture import BALL, BOX

Vector = tuple[float, float, float]

_jit = njit(cache=True, nogil=True, error_model="numpy")


@_jit
def _slab(origin: float, direction: float) -> tuple[float, float]:
    first, second = (-1 - origin) / direction, (1 - origin) / direction
    return min(first, second), max(first, second)


@_jit
def _span(shape: int, origin: Vector, direction: Vector) -> tuple[float, float]:
    """When a ray enters and leaves a shape that reaches from -1 to 1. It misses if these cross."""
    (x, y, z), (u, v, w) = origin, direction
    enter, leave = _slab(z, w)
    if shape == BOX:
        (x0, x1), (y0, y1) = _slab(x, u), _slab(y, v)
        return max(enter, x0, y0), min(leave, x1, y1)
    if shape != BALL:
        z = w = 0.0
    a, b, c = u * u + v * v + w * w, x * u + y * v + z * w, x * x + y * y + z * z - 1
    if b * b <= a * c:
        return 1.0, 0.0
    root = math.sqrt(b * b - a * c)
    return max(enter, (-b - root) / a), min(leave, (root - b) / a)


@_jit
def _light(shape: int, x: float, y: float, z: float) -> float:
    """How bright a point on a shape is, by the way it faces."""
    if shape != BALL and abs(z) > 0.9999:
        x = y = 0.0
    elif shape == BOX:
        x, y, z = (x, 0.0, 0.0) if abs(x) > abs(y) else (0.0, y, 0.0)
    elif shape != BALL:
        z = 0.0
    return 0.8 + 0.08 * x - 0.05 * y + 0.2 * z


@_jit
def cast(
    eye: Floats, rays: Floats, boxes: Floats, parts: Floats, starts: NDArray[np.int64]
) -> tuple[Floats, NDArray[np.int64], Floats]:
    """For each ray from the eye: the distance to the first hit, its part (or -1) and its light.

    Piece i has the box `boxes[i]` and the parts from `starts[i]` up to `starts[i + 1]`.
    """
    distances, hit, light = np.full(len(rays), np.inf), np.full(len(rays), -1), np.zeros(len(rays))
    for i, box in enumerate(boxes):
        cos, sin = math.cos(box[6]), math.sin(box[6])
        ex, ey, z = eye[0] - box[0], eye[1] - box[1], eye[2] - box[2]
        x, y = cos * ex + sin * ey, cos * ey - sin * ex
        a, b, c = 2 / box[3], 2 / box[4], 2 / box[5]
        for r in range(len(rays)):
            u, v, w = (
                cos * rays[r, 0] + sin * rays[r, 1],
                cos * rays[r, 1] - sin * rays[r, 0],
                rays[r, 2],
            )
            enter, leave = _span(BOX, (x * a, y * b, z * c), (u * a, v * b, w * c))
            if enter > leave or leave < 0 or enter > distances[r]:
                continue
            for p in range(starts[i], starts[i + 1]):
                shape, sx, sy, sz = (
                    int(parts[p, 0]),
                    2 / parts[p, 4],
                    2 / parts[p, 5],
                    2 / parts[p, 6],
                )
                px, py, pz = (x - parts[p, 1]) * sx, (y - parts[p, 2]) * sy, (z - parts[p, 3]) * sz
                t, leave = _span(shape, (px, py, pz), (u * sx, v * sy, w * sz))
                if 0 < t < min(leave, distances[r]):
                    distances[r], hit[r] = t, p
                    light[r] = _light(shape, px + t * u * sx, py + t * v * sy, pz + t * w * sz)
    return distances, hit, light
