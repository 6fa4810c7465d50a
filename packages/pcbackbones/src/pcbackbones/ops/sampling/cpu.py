"""Farthest point sampling on a CPU, in buckets of nearby points.

A pick can change a bucket only if it is nearer to the bucket's bounds than the bucket's farthest
point is to the earlier picks. Most buckets are skipped, and the result is still exact.

A point's *key* is its distance's bits followed by its inverted index. One integer maximum, which
the compiler vectorises, then finds the farthest point and breaks ties.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pcbackbones.ops.host import Floats, jit, require_finite
from pcbackbones.ops.threads import for_each

_INDEX = 0x7FFFFFFF
_CELL_BITS = 15


@jit
def _candidates_by_place(points: Floats, skipped: float) -> NDArray[np.int32]:
    """The candidates' indices, sorted by a grid that halves its longest side again and again."""
    x0, y0, z0 = x1, y1, z1 = points[0, 0], points[0, 1], points[0, 2]
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        x0, y0, z0, x1, y1, z1 = (
            min(x0, x),
            min(y0, y),
            min(z0, z),
            max(x1, x),
            max(y1, y),
            max(z1, z),
        )
    sides = np.array([x1 - x0, y1 - y0, z1 - z0], np.float32)
    scale = np.float32(255.9) / np.maximum(sides, np.float32(1e-9))

    bits = _CELL_BITS + (3 if len(points) > 200_000 else 0)
    digits = np.zeros((3, 256), np.int32)
    halvings = np.zeros(3, np.int64)
    for bit in range(bits - 1, -1, -1):
        axis = np.argmax(sides)
        for position in range(256):
            digits[axis, position] |= (position >> 7 - halvings[axis] & 1) << bit
        halvings[axis] += 1
        sides[axis] = sides[axis] / 2 if halvings[axis] < 8 else -1

    cells = np.empty(len(points), np.uint32)
    starts = np.zeros((1 << bits) + 2, np.uint32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        cell = digits[0, np.uint8((x - x0) * scale[0])] | digits[1, np.uint8((y - y0) * scale[1])]
        cell |= digits[2, np.uint8((z - z0) * scale[2])]
        cells[i] = cell if x * x + y * y + z * z > np.float32(skipped) else 1 << bits
        starts[cells[i] + 1] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    candidates = starts[1 << bits]
    order = np.empty(len(points), np.int32)
    for i in range(len(points)):
        order[starts[cells[i]]] = i
        starts[cells[i]] += 1
    return order[:candidates]


@jit
def _sample(points: Floats, picks: NDArray[np.int64], skipped: float) -> None:
    order = _candidates_by_place(points, skipped)
    if len(order) == 0:
        return
    size = 64 * max(1, int(np.sqrt(len(order)) / 100))
    buckets = -(-len(order) // size)
    xyz = np.empty((buckets, 3, size), np.float32)
    ranks = np.empty((buckets, size), np.uint32)
    low, high = np.empty((3, buckets), np.float32), np.empty((3, buckets), np.float32)
    for b in range(buckets):
        for j in range(size):
            i = order[min(b * size + j, len(order) - 1)]  # the last bucket repeats its last point
            ranks[b, j] = _INDEX - i
            for axis in range(3):
                xyz[b, axis, j] = points[i, axis]
        for axis in range(3):
            least = most = xyz[b, axis, 0]
            for j in range(size):
                least, most = min(least, xyz[b, axis, j]), max(most, xyz[b, axis, j])
            low[axis, b], high[axis, b] = least, most

    nearest = np.full((buckets, size), np.inf, np.float32)
    keys, reach = np.zeros(buckets, np.int64), np.full(buckets, np.inf, np.float32)
    touched = np.zeros(-(-buckets // 8) * 8, np.bool_)
    eights, reach_bits, zero = touched.view(np.int64), reach.view(np.int32), np.float32(0)
    for pick in range(1, len(picks)):
        last = picks[pick - 1]
        x, y, z = points[last, 0], points[last, 1], points[last, 2]
        for b in range(buckets):
            dx = max(max(low[0, b] - x, x - high[0, b]), zero)
            dy = max(max(low[1, b] - y, y - high[1, b]), zero)
            dz = max(max(low[2, b] - z, z - high[2, b]), zero)
            touched[b] = dx * dx + dy * dy + dz * dz < reach[b]
        for eight in range(len(eights)):
            if eights[eight] == 0:
                continue
            for b in range(8 * eight, 8 * eight + 8):
                if not touched[b]:
                    continue
                key = np.int64(0)
                for j in range(size):
                    dx, dy, dz = xyz[b, 0, j] - x, xyz[b, 1, j] - y, xyz[b, 2, j] - z
                    distance = np.float32(min(nearest[b, j], dx * dx + dy * dy + dz * dz))
                    nearest[b, j] = distance
                    key = max(key, np.int64(distance.view(np.int32)) << 32 | np.int64(ranks[b, j]))
                keys[b], reach_bits[b] = key, key >> 32
        key = np.int64(0)
        for b in range(buckets):
            key = max(key, keys[b])
        picks[pick] = _INDEX - (key & _INDEX)


def sample(points: Tensor, count: int, skipped: float) -> Tensor:
    require_finite(points)
    picks = points.new_zeros(len(points), count, dtype=torch.int64)
    for_each(lambda s: _sample(points.numpy()[s], picks.numpy()[s], skipped), range(len(points)))
    return picks
