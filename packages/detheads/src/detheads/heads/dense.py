"""A head that learns from every scene point and every query, and needs no matching."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detheads.blocks import MLP, take_rows
from detheads.heads.base import Head
from detheads.heads.dense_loss import dense_loss, repeats
from detheads.records import LossTerms, Prediction, Proposals, Selection, Targets, Task
from detheads.settings import DenseSettings

_CODE = [3, 2, 2, 2]
"""The widths of a box's centre, scale, axes and stretch."""
_MAX_LOG = 5.0
_RARE = -math.log(99)


class DenseHead(Head):
    """Every scene point predicts a box. The best become queries, which the layers correct.

    A class's score is the IoU that the box expects with an object of that class.

    A box is coded so that equal boxes have equal codes, and near ones near codes, however they
    turn. So its yaw is within 45 degrees of 0, and does not say which way an object faces.
    The fields of a `Prediction` are:

        center: in metres.
        size: the logarithms of `sqrt(dx * dy)` and of dz.
        heading_logits: the axes, as the cosine and sine of four times the yaw.
        heading_residuals: the stretch, `log(dx / dy) / 2` times those of twice the yaw.

    Args:
        inputs: the width of the backbone's features.
        layers: the depth of the decoder.
    """

    def __init__(
        self, inputs: int, layers: int, task: Task, settings: DenseSettings = DenseSettings()
    ) -> None:
        super().__init__(settings, task)
        self.settings, self.rotated, width = settings, task.rotated, settings.width
        self.projection = MLP(inputs, width, steps=1, bias=False)
        self.point_classes = _scores(width, self.classes)
        self.mlps = nn.ModuleList(_Stage(width, self.classes) for _ in range(1 + layers))

    def select(self, points: Tensor, features: Tensor, bounds: Tensor) -> Selection:
        scene = self.projection(features)
        hidden, logits, code = self.mlps[0](scene)
        first = self._decode(logits, code + nn.functional.pad(points, (0, sum(_CODE[1:]))))
        index = logits.amax(-1).masked_fill(repeats(points), -math.inf).topk(self.queries).indices
        codes = [first.center, first.size, first.heading_logits, first.heading_residuals]
        return Selection(
            points=points,
            bounds=bounds,
            scene=scene,
            index=index,
            states=take_rows(hidden, index),
            boxes=take_rows(first.boxes.detach(), index),
            point_logits=self.point_classes(scene).float(),
            first=first,
            first_anchors=take_rows(torch.cat(codes, -1).detach(), index),
        )

    def predict(self, layer: int, states: Tensor, selection: Selection) -> Prediction:
        _, logits, correction = self.mlps[layer + 1](states)
        return self._decode(logits, selection.first_anchors + correction)

    def loss(
        self, selection: Selection, layers: Sequence[Prediction], targets: Targets
    ) -> LossTerms:
        return dense_loss(selection, layers, targets, self.settings, self.rotated)

    def proposals(self, stage: Prediction) -> Proposals:
        scores = stage.class_logits.sigmoid()
        best = scores.amax(-1)
        return Proposals(stage.boxes, best, scores / best[..., None].clamp(min=1e-12))

    def class_outputs(self) -> list[nn.Module]:
        return [self.point_classes, *(stage.get_submodule("classes") for stage in self.mlps)]

    def _decode(self, logits: Tensor, code: Tensor) -> Prediction:
        center, size, axes, stretch = code.split(_CODE, -1)
        cos, sin = axes.detach().split(1, -1)
        yaw = torch.atan2(sin, cos) / 4 if self.rotated else torch.zeros_like(cos)
        longer = (stretch * torch.cat([(2 * yaw).cos(), (2 * yaw).sin()], -1)).sum(-1, keepdim=True)
        side, height = size.split(1, -1)
        sizes = torch.cat([side + longer, side - longer, height], -1).clamp(max=_MAX_LOG).exp()
        return Prediction(
            boxes=torch.cat([center, sizes, yaw], -1),
            class_logits=logits,
            center=center,
            size=size,
            heading_logits=axes,
            heading_residuals=stretch,
        )


class _Stage(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.trunk = MLP(width, width, bias=False)
        self.classes, self.code = _scores(width, classes), nn.Linear(width, sum(_CODE))
        for parameter in self.code.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The hidden features, and in float32 the class logits and the box's code."""
        hidden = self.trunk(features)
        with torch.autocast(features.device.type, enabled=False):  # bf16 would tie many scores
            exact = hidden.float()
            return hidden, self.classes(exact), self.code(exact)


def _scores(width: int, classes: int) -> nn.Linear:
    layer = nn.Linear(width, classes)
    nn.init.constant_(layer.bias, _RARE)
    return layer
