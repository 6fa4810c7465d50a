"""DEST's loss on the scene features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detheads.blocks import MLP
from detheads.losses import focal_loss, inside_targets
from detheads.records import Targets


class SceneObjectness(nn.Module):
    """One classifier, shared by the decoder's layers, of whether a point lies in a true box."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.classifier = MLP(width, width, 1)

    def forward(self, scenes: Sequence[Tensor], points: Tensor, targets: Targets) -> Tensor:
        """The mean focal loss over the layers' (batch, M, width) features at the points."""
        return self.loss(self.logits(scenes), points, targets)

    def logits(self, scenes: Sequence[Tensor]) -> Tensor:
        """(batch, layers, M) in float32, from each layer's (batch, M, width) features."""
        with torch.autocast(scenes[0].device.type, enabled=False):
            return torch.stack([self.classifier(scene.float())[..., 0] for scene in scenes], 1)

    @staticmethod
    def loss(logits: Tensor, points: Tensor, targets: Targets) -> Tensor:
        """The mean focal loss of the `logits` at (batch, M, 3) points."""
        return focal_loss(logits, inside_targets(points, targets).any(1, keepdim=True)).mean()
