"""Every box against every point."""

import torch
from torch import Tensor

from detheads.boxes import points_in_boxes


def holds(boxes: Tensor, points: Tensor, count: int) -> Tensor:
    counts = [points_in_boxes(part, boxes).sum(1) for part in points.split(4096)]
    return torch.stack(counts).sum(0) >= count
