"""The greedy pass on a CPU."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from torch import Tensor


@njit(cache=True, nogil=True)
def _suppress(
    hulls: NDArray[np.floating],
    labels: NDArray[np.int64],
    keep: NDArray[np.bool_],
    threshold: NDArray[np.floating],
    by_union: bool,
) -> None:
    half, zero = hulls.dtype.type(0.5), hulls.dtype.type(0)
    for i in range(len(keep)):
        if not keep[i]:
            continue
        volume = hulls[3, i] * hulls[4, i] * hulls[5, i]
        for j in range(np.uint64(i + 1), np.uint64(len(keep))):
            shared = half + half
            for axis in range(3):
                offset = hulls[axis, i] - hulls[axis, j]
                own, other = hulls[3 + axis, i] * half, hulls[3 + axis, j] * half
                shared *= max(min(offset + own, other) + min(own - offset, other), zero)
            whole = hulls[3, j] * hulls[4, j] * hulls[5, j]
            whole = whole + volume - shared if by_union else whole
            keep[j] &= not ((shared > threshold[0] * whole) & (labels[i] == labels[j]))


def suppress(
    hulls: Tensor, labels: Tensor, keep: Tensor, threshold: Tensor, by_union: bool
) -> None:
    for scene in zip(hulls.numpy(), labels.numpy(), keep.numpy(), strict=True):
        _suppress(*scene, threshold.numpy(), by_union)
