"""Farthest point sampling."""

import torch
from torch import Tensor
from torch.library import register_fake

from pcbackbones import backends
from pcbackbones.ops import dispatch
from pcbackbones.ops.sampling import reference


def farthest_point_sample(points: Tensor, count: int) -> Tensor:
    """Pick points one by one, each as far as can be from those before it. Exact, in float32.

    The first pick is point 0, and ties go to the lowest index. As in PointNet++'s operator, a
    point within 3.16 cm of the origin is never picked after that, so pad ragged clouds with
    zeros. When candidates run out, indices repeat.

    Args:
        points: (batch, N, 3), metres, finite.

    Returns:
        (batch, count) int64 indices.
    """
    check_clouds(points=points)
    if count < 0:
        raise ValueError(f"count must be at least 0, not {count}")
    points, kernel = points.detach().float(), dispatch.kernel_for(points)
    if theirs := backends.active("pointnet2-ops"):
        return theirs.sample(points, count)
    if kernel == "reference" or count <= 1:  # nothing to search for
        return reference.sample(points, count)
    return _sample(points, count, kernel)


def check_clouds(**clouds: Tensor) -> None:
    for name, points in clouds.items():
        if points.ndim != 3 or points.shape[1] == 0 or points.shape[2] != 3:
            shape = tuple(points.shape)
            raise ValueError(f"{name} must have shape (batch, N, 3) with N > 0, not {shape}")
    if len({points.shape[0] for points in clouds.values()}) > 1:
        raise ValueError(f"{' and '.join(clouds)} must have the same batch size")


@dispatch.operator("farthest_point_sample")
def _sample(points: Tensor, count: int, kernel: str) -> Tensor:
    return dispatch.load("sampling", kernel).sample(points.contiguous(), count)


@register_fake(_sample)
def _(points: Tensor, count: int, kernel: str) -> Tensor:
    return points.new_empty(points.shape[0], count, dtype=torch.int64)
