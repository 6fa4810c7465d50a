"""Shared footprints in plain PyTorch."""

import torch
from torch import Tensor

TINY = 1e-12


def into_frame(x: Tensor, y: Tensor, yaw: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = yaw.cos(), yaw.sin()
    return cos * x + sin * y, cos * y - sin * x


def area(a: Tensor, b: Tensor) -> Tensor:
    """The area that two footprints share.

    In b's frame, clamping a's outline into b gives the outline of the intersection, whose area is
    the integral of x dy around it. No polygon is built and nothing is sorted, so equal, touching
    and collinear edges are not special cases.
    """
    cx, cy = into_frame(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1], b[..., 6])
    turn = a[..., 6] - b[..., 6]
    cos, sin = turn.cos() / 2, turn.sin() / 2
    ux, uy, vx, vy = a[..., 3] * cos, a[..., 3] * sin, -a[..., 4] * sin, a[..., 4] * cos
    x0 = cx + torch.stack([ux + vx, vx - ux, -ux - vx, ux - vx])
    y0 = cy + torch.stack([uy + vy, vy - uy, -uy - vy, uy - vy])
    x1, y1 = x0.roll(-1, 0), y0.roll(-1, 0)

    low, high, enters, leaves = _clamp_segment(y0, y1, b[..., 4] / 2)
    left, right, starts, stops = _clamp_segment(
        x0.lerp(x1, enters), x0.lerp(x1, leaves), b[..., 3] / 2
    )
    mean_x = right.lerp(left, (starts + stops) / 2)
    return (mean_x * (high - low)).sum(0).clamp(min=0)


def _clamp_segment(start: Tensor, end: Tensor, half: Tensor) -> tuple[Tensor, ...]:
    """The two ends clamped to within `half` of 0, and how far along the segment each then lies."""
    first, last = start.clamp(-half, half), end.clamp(-half, half)
    length = end - start
    length = torch.where(length.abs() < TINY, 1, length)
    return (
        first,
        last,
        ((first - start) / length).clamp(0, 1),
        (1 + (last - end) / length).clamp(0, 1),
    )
