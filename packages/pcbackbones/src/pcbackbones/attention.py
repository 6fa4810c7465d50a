"""Attention among the points of a cloud, each to those within its reach."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pcbackbones.ops.three_nearest import group

_SLAB = 128
"""Points that attend together on a CPU."""


def attend_nearby(qkv: Tensor, points: Tensor, reach: float | None, dropout: float) -> Tensor:
    """(batch, N, 3, heads, channels) and (batch, N, 3) -> (batch, N, heads, channels).

    With no `reach`, in metres, every point attends to all.
    """
    # A GPU would have to wait to learn the slabs' sizes, and a traced graph cannot know them.
    if reach is None or not points.is_cpu or torch.compiler.is_compiling():
        return _attend(qkv, points, slice(None), reach, dropout)

    # Sorted along x, a slab of points can reach only a short stretch of the others.
    x, order = points[..., 0].sort(stable=True)
    qkv, points = group(qkv, order), group(points, order)
    slabs = []
    for start in range(0, x.shape[1], _SLAB):
        own = x[:, start : start + _SLAB]
        first = int((x < own[:, :1] - 1.001 * reach).sum(1).min())
        end = x.shape[1] - int((x > own[:, -1:] + 1.001 * reach).sum(1).min())
        rows = slice(start - first, start - first + own.shape[1])
        slabs.append(_attend(qkv[:, first:end], points[:, first:end], rows, reach, dropout))
    return group(torch.cat(slabs, 1), order.argsort())


def _attend(
    qkv: Tensor, points: Tensor, rows: slice, reach: float | None, dropout: float
) -> Tensor:
    mask = None
    if reach is not None:
        x, y, z = ((axis[:, rows, None] - axis[:, None]).square_() for axis in points.unbind(-1))
        mask = (x.add_(y).add_(z) < reach**2)[:, None]
    query, key, value = qkv.permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(query[:, :, rows], key, value, mask, dropout)
    return attended.transpose(1, 2)
