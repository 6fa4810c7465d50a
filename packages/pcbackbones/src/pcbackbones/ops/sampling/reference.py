"""Farthest point sampling, one pick at a time."""

import torch
from torch import Tensor


def squared_norm(vectors: Tensor) -> Tensor:
    """Summed in a fixed order: any other rounding would change which points are picked."""
    x, y, z = vectors.unbind(-1)
    return x * x + y * y + z * z


def sample(points: Tensor, count: int, skipped: float) -> Tensor:
    """Points whose squared distance from the origin is at most `skipped` are no candidates."""
    nearest = torch.where(squared_norm(points) > skipped, torch.inf, -1.0)
    picks = points.new_zeros(len(points), count, dtype=torch.int64)
    for i in range(1, count):
        last = points.take_along_dim(picks[:, i - 1, None, None], 1)
        nearest = torch.minimum(nearest, squared_norm(points - last))
        picks[:, i] = nearest.argmax(1)
    return picks
