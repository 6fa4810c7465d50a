"""Ball query on a CPU.

The *centres* go into a grid, and the points walk through it in index order. So each ball fills up
in the right order, and nothing is sorted.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pcbackbones.ops.host import Floats, jit, require_finite
from pcbackbones.ops.threads import for_each

_MAX_CELLS = 1 << 18


@jit
def _grid(centers: Floats, radius: float) -> tuple[NDArray[np.floating], float, NDArray[np.int64]]:
    """The corner, cell size and shape of a grid that holds all the balls."""
    low = np.array([centers[:, axis].min() - radius for axis in range(3)])
    extent = np.array([centers[:, axis].max() + radius for axis in range(3)]) - low
    cell = radius
    while (extent / cell + 1).prod() > _MAX_CELLS:
        cell *= 1.26
    return low, cell, (extent / cell).astype(np.int64) + 1


@jit
def _query(centers: Floats, points: Floats, squared: float, out: NDArray[np.int64]) -> None:
    radius = np.sqrt(np.float64(squared)) * 1.0001  # wide enough for any rounding
    low, cell, (nx, ny, nz) = _grid(centers, radius)
    first = ((centers - radius - low) / cell).astype(np.int64)
    last = ((centers + radius - low) / cell).astype(np.int64)

    # Count the balls that reach each cell, then list them, from the end of each cell's stretch.
    starts = np.zeros(nx * ny * nz + 1, np.uint32)
    members = np.empty(64 * len(centers), np.uint32)
    for listing in (False, True):
        for c in range(len(centers)):
            for x in range(first[c, 0], min(last[c, 0] + 1, nx)):
                for y in range(first[c, 1], min(last[c, 1] + 1, ny)):
                    for z in range(first[c, 2], min(last[c, 2] + 1, nz)):
                        at = (x * ny + y) * nz + z
                        starts[at] += -1 if listing else 1
                        if listing:
                            members[starts[at]] = c
        if not listing:
            for at in range(1, len(starts)):
                starts[at] += starts[at - 1]

    count, filled = out.shape[1], np.zeros(len(centers), np.uint32)
    found = np.zeros((len(centers), count + 1), np.uint32)  # a spare slot saves a branch
    (x0, y0, z0), scale = low, 1 / cell
    for i in range(len(points)):
        px, py, pz = points[i, 0], points[i, 1], points[i, 2]
        u, v, w = (px - x0) * scale, (py - y0) * scale, (pz - z0) * scale
        if not (0 <= u < nx and 0 <= v < ny and 0 <= w < nz):
            continue
        at = (int(u) * ny + int(v)) * nz + int(w)
        for member in range(starts[at], starts[at + 1]):
            c = members[member]
            dx, dy, dz = centers[c, 0] - px, centers[c, 1] - py, centers[c, 2] - pz
            slot = filled[c]
            found[c, slot] = i
            filled[c] = slot + (
                (dx * dx + dy * dy + dz * dz < np.float32(squared)) & (slot < count)
            )
    for c in range(len(centers)):
        spare = found[c, 0] if filled[c] else 0
        for slot in range(count):
            out[c, slot] = found[c, slot] if slot < filled[c] else spare


def query(centers: Tensor, points: Tensor, squared: float, count: int) -> Tensor:
    require_finite(centers)
    out = centers.new_empty(*centers.shape[:2], count, dtype=torch.int64)
    size = -(-centers.shape[1] // max(1, torch.get_num_threads() // len(centers)))
    jobs = [
        (own[start : start + size], cloud, found[start : start + size])
        for own, cloud, found in zip(centers.numpy(), points.numpy(), out.numpy(), strict=True)
        for start in range(0, len(own), size)
    ]
    for_each(lambda job: _query(job[0], job[1], squared, job[2]), jobs)
    return out
