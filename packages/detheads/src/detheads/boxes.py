"""Box geometry.

A box is `(cx, cy, cz, dx, dy, dz, yaw)`: metres, z up, full sizes, yaw counter-clockwise in
radians. Functions named `paired_*` broadcast their two arguments against each other.
"""

import torch
from torch import Tensor


def extents(boxes: Tensor) -> Tensor:
    """(..., 7) -> (..., 3): the size of the axis-aligned box around each."""
    dx, dy, dz, yaw = boxes[..., 3:].unbind(-1)
    cos, sin = yaw.cos().abs(), yaw.sin().abs()
    return torch.stack([dx * cos + dy * sin, dx * sin + dy * cos, dz], -1)


def volumes(boxes: Tensor) -> Tensor:
    return boxes[..., 3] * boxes[..., 4] * boxes[..., 5]


def points_in_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """(..., N, 3) and (..., K, 7) -> (..., K, N) booleans. The faces count as inside."""
    px, py, pz = points[..., None, :, :].unbind(-1)
    cx, cy, cz, dx, dy, dz, yaw = boxes[..., None, :].unbind(-1)
    x, y = _into_frame(px - cx, py - cy, yaw)
    return (x.abs() <= dx / 2) & (y.abs() <= dy / 2) & ((pz - cz).abs() <= dz / 2)


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """(..., N, 7) and (..., M, 7) -> (..., N, M) exact, differentiable intersection over union."""
    return paired_iou(*_all_pairs(a, b))


def box_giou(a: Tensor, b: Tensor) -> Tensor:
    """(..., N, 7) and (..., M, 7) -> (..., N, M). See `paired_giou`."""
    return paired_giou(*_all_pairs(a, b))


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    return _iou_and_union(a, b, upright=False)[0]


def paired_giou(a: Tensor, b: Tensor, *, upright: bool = False) -> Tensor:
    """`IoU - 1 + union / hull`, where the hull is the axis-aligned box around both.

    `upright` is a promise that every yaw is 0, and saves the work of turning.
    """
    iou, union = _iou_and_union(a, b, upright)
    half_a, half_b = (box[..., 3:6] / 2 if upright else extents(box) / 2 for box in (a, b))
    hull = torch.ones_like(union)
    for axis in range(3):
        offset = a[..., axis] - b[..., axis]
        ends = torch.maximum(offset + half_a[..., axis], half_b[..., axis])
        hull = hull * (ends + torch.maximum(half_a[..., axis] - offset, half_b[..., axis]))
    return iou - 1 + union / hull.clamp(min=_TINY)


def shared_length(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """How far two boxes overlap along an axis, ignoring their yaw."""
    offset, half_a, half_b = a[..., axis] - b[..., axis], a[..., 3 + axis] / 2, b[..., 3 + axis] / 2
    ends = torch.minimum(offset + half_a, half_b) + torch.minimum(half_a - offset, half_b)
    return ends.clamp(min=0)


_TINY = 1e-12


def _all_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != 7 or b.shape[-1] != 7:
        raise ValueError(f"boxes must have shape (..., N, 7), not {(*a.shape,)} and {(*b.shape,)}")
    return a[..., :, None, :], b[..., None, :, :]


def _into_frame(x: Tensor, y: Tensor, yaw: Tensor) -> tuple[Tensor, Tensor]:
    cos, sin = yaw.cos(), yaw.sin()
    return cos * x + sin * y, cos * y - sin * x


def _iou_and_union(a: Tensor, b: Tensor, upright: bool) -> tuple[Tensor, Tensor]:
    area = shared_length(a, b, 0) * shared_length(a, b, 1) if upright else _shared_area(a, b)
    shared = area * shared_length(a, b, 2)
    union = volumes(a) + volumes(b) - shared
    return (shared / union.clamp(min=_TINY)).clamp(max=1), union


def _shared_area(a: Tensor, b: Tensor) -> Tensor:
    """The area that two footprints share.

    In b's frame, clamping a's outline into b gives the outline of the intersection, whose area is
    the integral of x dy around it. No polygon is built and nothing is sorted, so equal, touching
    and collinear edges are not special cases.
    """
    cx, cy = _into_frame(a[..., 0] - b[..., 0], a[..., 1] - b[..., 1], b[..., 6])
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
    length = torch.where(length.abs() < _TINY, 1, length)
    return (
        first,
        last,
        ((first - start) / length).clamp(0, 1),
        (1 + (last - end) / length).clamp(0, 1),
    )
