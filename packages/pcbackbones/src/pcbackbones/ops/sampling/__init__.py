"""Farthest point sampling."""

import torch
from torch import Tensor
from torch.library import register_fake

from pcbackbones import backends
from pcbackbones.ops import dispatch
from pcbackbones.ops.sampling import reference

_NEAR_ORIGIN = 1e-3
"""A squared distance."""


def farthest_point_sample(points: Tensor, count: int, *, skip_origin: bool = False) -> Tensor:
    """Pick points one by one, each as far as can be from those before it. Exact, in float32.

    The first pick is point 0, and ties go to the lowest index. When candidates run out, indices
    repeat. Float64 points are first moved near the origin, so that a survey keeps its digits.

    Args:
        points: (batch, N, 3), metres, finite.
        skip_origin: never pick a later point within 3.16 cm of the origin, as PointNet++'s
            operator and the published networks have it. Zeros can then pad ragged clouds.

    Returns:
        (batch, count) int64 indices.
    """
    check_clouds(points=points)
    if count < 0:
        raise ValueError(f"count must be at least 0, not {count}")
    if points.dtype == torch.float64 and not skip_origin:
        points = points - points[:, :1]
    points, kernel = points.detach().float(), dispatch.kernel_for(points)
    if skip_origin and (theirs := backends.active("pointnet2-ops")):
        return theirs.sample(points, count)
    skipped = _NEAR_ORIGIN if skip_origin else -1.0
    if kernel == "reference" or count <= 1:  # nothing to search for
        return reference.sample(points, count, skipped)
    return _sample(points, count, skipped, kernel)


def check_clouds(**clouds: Tensor) -> None:
    for name, points in clouds.items():
        if points.ndim != 3 or points.shape[1] == 0 or points.shape[2] != 3:
            shape = tuple(points.shape)
            raise ValueError(f"{name} must have shape (batch, N, 3) with N > 0, not {shape}")
    if len({points.shape[0] for points in clouds.values()}) > 1:
        raise ValueError(f"{' and '.join(clouds)} must have the same batch size")


@dispatch.operator("farthest_point_sample")
def _sample(points: Tensor, count: int, skipped: float, kernel: str) -> Tensor:
    return dispatch.load("sampling", kernel).sample(points.contiguous(), count, skipped)


@register_fake(_sample)
def _(points: Tensor, count: int, skipped: float, kernel: str) -> Tensor:
    return points.new_empty(points.shape[0], count, dtype=torch.int64)
