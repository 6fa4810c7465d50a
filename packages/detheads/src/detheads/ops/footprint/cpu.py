"""Shared footprints on a CPU. Most pairs are too far apart to need any work."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch import Tensor

from detheads.ops.footprint.reference import TINY

Numbers = NDArray[np.floating]

_jit = njit(cache=True, nogil=True, error_model="numpy")


@_jit
def _are_apart(a: Numbers, b: Numbers) -> bool:
    reach = (abs(a[3]) + abs(a[4]) + abs(b[3]) + abs(b[4])) / 2
    return bool((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 > reach**2)


@_jit
def _pose(a: Numbers, b: Numbers) -> tuple[float, float, float, float]:
    """The centre and the x axis of a, in the frame of b."""
    x, y, cos, sin = a[0] - b[0], a[1] - b[1], math.cos(b[6]), math.sin(b[6])
    return cos * x + sin * y, cos * y - sin * x, math.cos(a[6] - b[6]), math.sin(a[6] - b[6])


@_jit
def _clamp_segment(start: float, length: float, half: float) -> tuple[float, float, float, float]:
    end = start + length
    first, last = min(max(start, -half), half), min(max(end, -half), half)
    length = 1.0 if abs(length) < TINY else length
    enters, leaves = (first - start) / length, 1 + (last - end) / length
    return first, last, min(max(enters, 0.0), 1.0), min(max(leaves, 0.0), 1.0)


@_jit
def _area(first: Numbers, second: Numbers, out: Numbers) -> None:
    for i in range(len(out)):
        a, b, area = first[i], second[i], 0.0
        if not _are_apart(a, b):
            cx, cy, nx, ny = _pose(a, b)
            depth, half = a[3] / 2, a[4] / 2
            for _ in range(4):  # the edge whose outward normal is n, counter-clockwise
                x, y = cx + nx * depth + ny * half, cy + ny * depth - nx * half
                dx, dy = -2 * ny * half, 2 * nx * half
                low, high, enters, leaves = _clamp_segment(y, dy, b[4] / 2)
                left, right, starts, stops = _clamp_segment(
                    x + dx * enters, dx * (leaves - enters), b[3] / 2
                )
                area += (right + (left - right) * (starts + stops) / 2) * (high - low)
                nx, ny, depth, half = -ny, nx, half, depth
        out[i] = max(area, 0.0)


@_jit
def _within(start: float, step: float, half: float) -> tuple[float, float]:
    """The least and the most s for which `start + s * step` lies within `half` of 0."""
    step = TINY if abs(step) < TINY else step
    return -start / step - half / abs(step), -start / step + half / abs(step)


@_jit
def _slopes(first: Numbers, second: Numbers, out: Numbers) -> None:
    for i in range(len(out)):
        a, b = first[i], second[i]
        if _are_apart(a, b):
            continue
        cx, cy, nx, ny = _pose(a, b)
        depth, half, wx, wy = a[3] / 2, a[4] / 2, math.cos(a[6]), math.sin(a[6])
        for edge in range(4):
            along_x = _within(cx + nx * depth, -ny, b[3] / 2)
            along_y = _within(cy + ny * depth, nx, b[4] / 2)
            start, stop = max(-half, along_x[0], along_y[0]), min(half, along_x[1], along_y[1])
            if stop > start:
                out[i, 0] += (stop - start) * wx
                out[i, 1] += (stop - start) * wy
                out[i, 3 + edge % 2] += (stop - start) / 2
                out[i, 6] -= (stop - start) * (stop + start) / 2
            nx, ny, wx, wy, depth, half = -ny, nx, -wy, wx, half, depth


def area(*tensors: Tensor) -> None:
    _area(*(tensor.detach().numpy() for tensor in tensors))


def slopes(*tensors: Tensor) -> None:
    _slopes(*(tensor.detach().numpy() for tensor in tensors))
