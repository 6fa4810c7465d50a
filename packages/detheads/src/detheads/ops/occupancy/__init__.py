"""Which boxes hold enough points."""

import torch
from torch import Tensor
from torch.library import register_fake

from detheads.ops import dispatch
from detheads.ops.occupancy import reference


def holds_points(boxes: Tensor, points: Tensor, count: int) -> Tensor:
    """(K, 7) and (N, 3) -> (K,): whether each box holds at least `count` points."""
    if boxes.shape[1:] != (7,) or points.shape[1:] != (3,):
        raise ValueError("boxes must have shape (K, 7), and points (N, 3)")
    kernel = dispatch.kernel_for(boxes)
    if count <= 0:
        return torch.ones_like(boxes[:, 0], dtype=torch.bool)
    if kernel == "reference":
        return reference.holds(boxes, points, count)
    dtype = dispatch.precision_for(boxes, points)
    return _holds(boxes.detach().to(dtype), points.detach().to(dtype), count, kernel)


@dispatch.operator("holds_points")
def _holds(boxes: Tensor, points: Tensor, count: int, kernel: str) -> Tensor:
    """A kernel may stop counting a box's points once it has enough."""
    centers, sizes, yaw = boxes.split([3, 3, 1], 1)
    frames = torch.cat([centers, sizes / 2, yaw.cos(), yaw.sin()], 1).contiguous()
    found = boxes.new_empty(len(boxes), dtype=torch.int64)
    dispatch.load("occupancy", kernel).count(frames, points.contiguous(), found, count)
    return found >= count


register_fake(_holds, lambda boxes, *_: boxes.new_empty(boxes.shape[0], dtype=torch.bool))
