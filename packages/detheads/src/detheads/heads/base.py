"""What every family of heads does."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from detheads.blocks import MLP
from detheads.heading import decode_yaw
from detheads.records import LossTerms, Prediction, Proposals, Selection, Targets, Task
from detheads.settings import HeadSettings


class Head(nn.Module, ABC):
    """Selects the queries, predicts boxes from their states, and computes the loss.

    The network never sees labels: only `loss` does.
    """

    mean_sizes: Tensor
    run_block: Callable[..., Any] = operator.call
    """Calls each large block. A trainer may put a checkpointing function in its place."""

    def __init__(self, settings: HeadSettings, task: Task) -> None:
        super().__init__()
        self.width, self.queries = settings.width, settings.queries
        self.classes, self.bins = len(task.mean_sizes), settings.heading_bins if task.rotated else 1
        self.register_buffer("mean_sizes", torch.tensor(task.mean_sizes).float(), persistent=False)

    @abstractmethod
    def select(self, points: Tensor, features: Tensor, bounds: Tensor) -> Selection:
        """Choose the queries, from a backbone's (batch, M, 3) points and their features."""

    @abstractmethod
    def predict(self, layer: int, states: Tensor, selection: Selection) -> Prediction:
        """Read one decoder layer's (batch, K, width) states."""

    def predict_all(self, states: Sequence[Tensor], selection: Selection) -> list[Prediction]:
        """Read every layer's states at once, after a decoder that needs no boxes on its way."""
        return [self.predict(layer, one, selection) for layer, one in enumerate(states)]

    @abstractmethod
    def loss(
        self, selection: Selection, layers: Sequence[Prediction], targets: Targets
    ) -> LossTerms:
        """The terms of all stages, stage 0 first where there is one."""

    @abstractmethod
    def proposals(self, stage: Prediction) -> Proposals:
        """One stage's boxes with their scores."""

    def decoder_inputs(self) -> list[nn.Module]:
        """The layers of this head that a recipe trains at the decoder's rate."""
        return []

    def class_outputs(self) -> list[nn.Module]:
        """The layers with a row for each class, if a recipe may train them at their own rate."""
        return []

    def stages(self, selection: Selection, layers: Sequence[Prediction]) -> list[Prediction]:
        """The stages that predict classes, and so can be scored or pooled."""
        return list(layers)


class BoxMLPs(nn.Module):
    """An MLP for each part of a prediction, as in 3DETR and V-DETR."""

    def __init__(self, width: int, classes: int, bins: int, dropout: float) -> None:
        super().__init__()
        self.classes, self.center, self.size, self.heading_logits, self.heading_residuals = (
            MLP(width, width, outputs, bias=False, dropout=dropout)
            for outputs in (classes, 3, 3, bins, bins)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        """Class logits, centre, size, heading logits and heading residuals."""
        return [mlp(features).float() for mlp in self.children()]


def assemble(
    centers: Tensor, sizes: Tensor, outputs: Sequence[Tensor], **more: Tensor | None
) -> Prediction:
    """A prediction from decoded centres and sizes, and the five raw outputs of `BoxMLPs`."""
    class_logits, center, size, logits, residuals = outputs
    return Prediction(
        boxes=torch.cat([centers, sizes, decode_yaw(logits, residuals)], -1),
        class_logits=class_logits,
        center=center,
        size=size,
        heading_logits=logits,
        heading_residuals=residuals,
        **more,
    )


def upright_boxes(centers: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centers, sizes, torch.zeros_like(centers[..., :1])], -1)
