"""The fused operator, spelt out with the scan and the lookup."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from issm.ops.lookup import vertex_lookup
from issm.ops.scan import scan

MIN_REACH = 0.64
"""Metres within which even the smallest box has no delay."""
FAINT = -17.0
"""A log delay below this is lost in float32's rounding, so kernels may take the step as none."""


def reach(boxes: Tensor) -> Tensor:
    """(..., 7) -> (...): the distance from a box's centre at which its delay sets in."""
    return boxes[..., 3:6].norm(dim=-1).clamp(min=MIN_REACH)


def delay(points: Tensor, boxes: Tensor, alpha: Tensor) -> Tensor:
    """(batch, M, K), from 1 within a box's reach down to 0 far outside it."""
    distance = (points[:, :, None] - boxes[:, None, :, :3]).norm(dim=-1)
    return torch.exp(alpha * (reach(boxes)[:, None] - distance).clamp(max=0))


def spatial_scan(
    x: Tensor,
    bc: Tensor,
    tau: Tensor,
    A: Tensor,
    h0: Tensor,
    table: Tensor,
    alpha: Tensor,
    points: Tensor,
    boxes: Tensor,
) -> tuple[Tensor, Tensor]:
    spatial = vertex_lookup(points, boxes, table[None]).permute(0, 3, 1, 2)
    dt = softplus(spatial[:, :, 2:] + tau[..., None]) * delay(points, boxes, alpha)[:, :, None]
    ys, hs = [], []
    for direction in range(len(x)):
        B, C = (spatial[:, :, :2] + bc[direction, ..., None]).unbind(2)
        y, h = scan(x[direction], dt, A, B, C, h0, reverse=direction == 1)
        ys.append(y)
        hs.append(h)
    return torch.stack(ys).mean(0), torch.stack(hs).mean(0)
