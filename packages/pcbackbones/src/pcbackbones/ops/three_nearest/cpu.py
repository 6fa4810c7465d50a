"""The three nearest points on a CPU. There are few enough sources to try them all."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pcbackbones.ops.host import Floats, jit
from pcbackbones.ops.threads import for_each


@jit
def _nearest(targets: Floats, xyz: Floats, squared: Floats, index: NDArray[np.int64]) -> None:
    distances, keys = np.empty(xyz.shape[1], np.float32), np.empty(xyz.shape[1], np.int64)
    bits, squared_bits = distances.view(np.int32), squared.view(np.int32)
    none = np.int64(np.float32(np.inf).view(np.int32)) << 32
    for t in range(len(targets)):
        for s in range(len(keys)):
            dx, dy, dz = (
                targets[t, 0] - xyz[0, s],
                targets[t, 1] - xyz[1, s],
                targets[t, 2] - xyz[2, s],
            )
            distances[s] = dx * dx + dy * dy + dz * dz
        for s in range(len(keys)):  # the distance's bits, then the index: a minimum that vectorises
            keys[s] = np.int64(bits[s] & 0x7FFFFFFF) << 32 | s
        for slot in range(3):
            best = none
            for s in range(len(keys)):
                best = min(best, keys[s])
            squared_bits[t, slot], index[t, slot] = best >> 32, best & 0x7FFFFFFF
            keys[index[t, slot]] = none


def nearest(*tensors: Tensor) -> None:
    """Takes targets, sources as (batch, 3, N), and the distances and indices to fill."""
    for_each(lambda job: _nearest(*job), list(zip(*(t.numpy() for t in tensors), strict=True)))
