"""Every box against every other."""

import torch
from torch import Tensor

from detheads.boxes import shared_length, volumes


def suppress(
    hulls: Tensor, labels: Tensor, valid: Tensor, threshold: float, by_union: bool
) -> Tensor:
    earlier, later = hulls[:, :, None], hulls[:, None]
    x, y, z = (shared_length(earlier, later, axis) for axis in range(3))
    shared, whole = x * y * z, volumes(later)
    if by_union:
        whole = whole + volumes(earlier) - shared
    suppresses = (shared > threshold * whole).triu(1) & (labels[:, :, None] == labels[:, None])

    # Each round settles one more link of every chain of overlaps. The fixed point is greedy NMS.
    keep = valid
    while not torch.equal(keep, after := valid & ~(suppresses & keep[..., None]).any(1)):
        keep = after
    return keep
