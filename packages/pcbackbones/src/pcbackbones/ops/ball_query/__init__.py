"""The points around each centre."""

import numpy as np
import torch
from torch import Tensor
from torch.library import register_fake

from pcbackbones import backends
from pcbackbones.ops import dispatch
from pcbackbones.ops.ball_query import reference
from pcbackbones.ops.sampling import check_clouds


def ball_query(centers: Tensor, points: Tensor, radius: float, count: int) -> Tensor:
    """Find the first `count` points, in index order, that are closer than `radius` to each centre.

    Spare slots repeat the first hit. A centre without any gets index 0.

    Args:
        centers: (batch, M, 3), finite.
        points: (batch, N, 3), finite.

    Returns:
        (batch, M, count) int64 indices.
    """
    check_clouds(centers=centers, points=points)
    if not radius > 0 or count < 1:
        raise ValueError(f"radius and count must be positive, not {radius} and {count}")
    centers, points = centers.detach().float(), points.detach().float()
    if theirs := backends.active("pointnet2-ops"):
        return theirs.ball_query(centers, points, radius, count)
    kernel, squared = dispatch.kernel_for(points), float(np.float32(radius) * np.float32(radius))
    if kernel == "reference":
        return reference.query(centers, points, squared, count)
    return _query(centers, points, squared, count, kernel)


@dispatch.operator("ball_query")
def _query(centers: Tensor, points: Tensor, squared: float, count: int, kernel: str) -> Tensor:
    module = dispatch.load("ball_query", kernel)
    return module.query(centers.contiguous(), points.contiguous(), squared, count)


@register_fake(_query)
def _(centers: Tensor, points: Tensor, squared: float, count: int, kernel: str) -> Tensor:
    return centers.new_empty(*centers.shape[:2], count, dtype=torch.int64)
