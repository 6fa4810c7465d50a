"""The layers that read a box from a query, as VoteNet has them and GroupFree after it."""

import torch
from torch import Tensor, nn

from detheads.blocks import MLP
from detheads.heads.base import assemble
from detheads.records import Prediction, Proposals


class Stage(nn.Module):
    """One trunk, and a Linear for each output. `center` is an offset in metres."""

    def __init__(self, inputs: int, width: int, classes: int, bins: int, by_class: bool) -> None:
        super().__init__()
        self.trunk = MLP(inputs, width)
        self.classes, self.center = nn.Linear(width, classes), nn.Linear(width, 3)
        self.size = nn.Linear(width, 3 * classes if by_class else 3)
        self.size_logits = nn.Linear(width, classes) if by_class else None
        self.heading_logits, self.heading_residuals = nn.Linear(width, bins), nn.Linear(width, bins)
        self.objectness = nn.Linear(width, 1)

    def forward(self, features: Tensor, origins: Tensor, mean_sizes: Tensor) -> Prediction:
        hidden = self.trunk(features)
        parts = self.classes, self.center, self.size, self.heading_logits, self.heading_residuals
        _, center, sizes, *_ = outputs = [part(hidden).float() for part in parts]
        size_logits = None
        if self.size_logits is not None:
            size_logits = self.size_logits(hidden).float()
            best = size_logits.argmax(-1)
            sizes = mean_sizes[best] * (1 + of_class(sizes, best))
        objectness = self.objectness(hidden).float()[..., 0]
        return assemble(
            origins + center, sizes, outputs, objectness=objectness, size_logits=size_logits
        )


def of_class(residuals: Tensor, labels: Tensor) -> Tensor:
    """(..., 3 C) and (...) -> (..., 3)."""
    return residuals.unflatten(-1, (-1, 3)).take_along_dim(labels[..., None, None], -2)[..., 0, :]


def scored(stage: Prediction) -> Proposals:
    """A `Stage`'s prediction, with probabilities in place of its logits."""
    assert stage.objectness is not None
    center, size, yaw = stage.boxes.split([3, 3, 1], -1)  # nothing keeps these sizes positive
    boxes = torch.cat([center, size.abs(), yaw], -1)
    return Proposals(boxes, stage.objectness.sigmoid(), stage.class_logits.softmax(-1))
