"""Box geometry.

A box is `(cx, cy, cz, dx, dy, dz, yaw)`: metres, z up, full sizes, yaw counter-clockwise in
radians. Functions named `paired_*` broadcast their two arguments against each other.
"""

import torch
from torch import Tensor

from detheads.ops.footprint import shared_area
from detheads.ops.footprint.reference import TINY, into_frame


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
    x, y = into_frame(px - cx, py - cy, yaw)
    return (x.abs() <= dx / 2) & (y.abs() <= dy / 2) & ((pz - cz).abs() <= dz / 2)


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """(..., N, 7) and (..., M, 7) -> (..., N, M) exact, differentiable intersection over union."""
    return paired_iou(*_all_pairs(a, b))


def box_giou(a: Tensor, b: Tensor) -> Tensor:
    """(..., N, 7) and (..., M, 7) -> (..., N, M). See `paired_giou`."""
    return paired_giou(*_all_pairs(a, b))


def paired_iou(a: Tensor, b: Tensor, *, upright: bool = False) -> Tensor:
    """The IoU of each box of `a` with its own box of `b`: two of (..., 7) -> (...)."""
    return _iou_and_union(a, b, upright)[0]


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
    return iou - 1 + union / hull.clamp(min=TINY)


def shared_length(a: Tensor, b: Tensor, axis: int) -> Tensor:
    """How far two boxes overlap along an axis, ignoring their yaw."""
    offset, half_a, half_b = a[..., axis] - b[..., axis], a[..., 3 + axis] / 2, b[..., 3 + axis] / 2
    ends = torch.minimum(offset + half_a, half_b) + torch.minimum(half_a - offset, half_b)
    return ends.clamp(min=0)


def _all_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != 7 or b.shape[-1] != 7:
        raise ValueError(f"boxes must have shape (..., N, 7), not {(*a.shape,)} and {(*b.shape,)}")
    return a[..., :, None, :], b[..., None, :, :]


def _iou_and_union(a: Tensor, b: Tensor, upright: bool) -> tuple[Tensor, Tensor]:
    if a.shape[-1:] != (7,) or b.shape[-1:] != (7,):
        raise ValueError(f"boxes must have shape (..., 7), not {(*a.shape,)} and {(*b.shape,)}")
    area = shared_length(a, b, 0) * shared_length(a, b, 1) if upright else shared_area(a, b)
    shared = area * shared_length(a, b, 2)
    union = volumes(a) + volumes(b) - shared
    return (shared / union.clamp(min=TINY)).clamp(max=1), union
