"""Pieces that the losses share."""

import torch
from torch import Tensor, distributed
from torch.nn import functional as F

from detheads.boxes import points_in_boxes
from detheads.records import Targets


def focal_loss(logits: Tensor, positive: Tensor) -> Tensor:
    """The sigmoid focal loss of each element, with alpha 0.25 and gamma 2."""
    wrong = torch.where(positive, -logits, logits)
    return torch.where(positive, 0.25, 0.75) * wrong.sigmoid().square() * F.softplus(wrong)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """(..., C) and (...) -> (...)."""
    return -logits.log_softmax(-1).gather(-1, labels[..., None])[..., 0]


def masked_sum(values: Tensor, mask: Tensor) -> Tensor:
    """Sum (stages, batch, K) over each stage's rows in the mask."""
    return torch.where(mask, values, 0).sum((-2, -1))


def per_process(boxes: int, device: torch.device) -> Tensor:
    """A number of boxes, averaged over processes so that every box has the same weight; at
    least 1."""
    count = torch.full((), float(boxes), device=device)
    if distributed.is_available() and distributed.is_initialized():
        distributed.all_reduce(count)
        count /= distributed.get_world_size()
    return count.clamp(min=1)


def inside_targets(points: Tensor, targets: Targets) -> Tensor:
    """(batch, G, M): whether each true box holds each point."""
    return points_in_boxes(points, targets.boxes) & targets.valid[..., None]


def cheapest_box(holds: Tensor, cost: Tensor) -> Tensor:
    """(batch, M): of the boxes that hold a point, the one of least cost; -1 if none does."""
    return torch.where(holds.any(1), torch.where(holds, cost, torch.inf).argmin(1), -1)
