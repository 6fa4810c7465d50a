"""V-DETR's query selection and heads."""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from detheads.blocks import MLP, feed_forward, take_rows, xavier_matrices
from detheads.heads.base import BoxMLPs, Head, assemble, upright_boxes
from detheads.heads.vdetr_loss import vdetr_loss
from detheads.records import LossTerms, Prediction, Proposals, Selection, Targets, Task
from detheads.settings import VDETRSettings

_MAX_LOG_SCALE = 20.0
"""Far beyond any real box, and low enough that a volume stays finite."""


class VDETRHead(Head):
    """Stage 0 predicts a box at every scene point. The best become the anchors of all later stages.

    A stage's `center` is an offset in units of its anchor's size, and its `size` a log scale.

    Args:
        inputs: the width of the backbone's features.
        layers: the depth of the decoder.
    """

    def __init__(
        self, inputs: int, layers: int, task: Task, settings: VDETRSettings = VDETRSettings()
    ) -> None:
        super().__init__(settings, task)
        self.settings, width = settings, settings.width
        self.projection = MLP(inputs, width, steps=1, bias=False)
        self.point_classes = MLP(width, width, self.classes, bias=False, dropout=settings.dropout)
        self.ffn_norm = nn.LayerNorm(width)
        self.ffn = feed_forward(width, width, settings.ffn_dropout).append(
            nn.Dropout(settings.ffn_dropout)
        )
        xavier_matrices(self.ffn)
        self.query_table = None
        if settings.queries_from == "table":
            self.query_table = nn.Parameter(
                nn.init.xavier_uniform_(torch.empty(self.queries, width))
            )
        self.norm = nn.LayerNorm(width)

        mlps = BoxMLPs(width, self.classes, self.bins, settings.dropout)
        for parameter in (*mlps.center[-1].parameters(), *mlps.size[-1].parameters()):
            nn.init.zeros_(parameter)
        stages = [deepcopy(mlps) for _ in range(1 + layers)]
        stages[0].classes[-1] = nn.Linear(width, 1)
        for stage in stages:
            nn.init.constant_(stage.classes[-1].get_parameter("bias"), -math.log(99))
        self.mlps = nn.ModuleList(stages)

    def select(self, points: Tensor, features: Tensor, bounds: Tensor) -> Selection:
        scene = self.projection(features)
        point_logits = self.point_classes(scene).float()
        by_class = self.settings.anchors == "class_mean"
        sizes = self.mean_sizes[point_logits.argmax(-1)] if by_class else torch.ones_like(points)
        anchors, normed = upright_boxes(points, sizes), self.ffn_norm(scene)
        hidden = normed + self.ffn(normed)
        first = self._stage(0, hidden, anchors)
        # A query starts as the table's row for its rank, so the order matters.
        index = first.class_logits[..., 0].topk(self.queries, sorted=True).indices
        table = self.query_table
        return Selection(
            points=points,
            bounds=bounds,
            scene=scene,
            index=index,
            states=take_rows(hidden, index) if table is None else table.repeat(len(points), 1, 1),
            boxes=take_rows(first.boxes.detach(), index),
            point_logits=point_logits,
            first=first,
            first_anchors=anchors,
        )

    def predict(self, layer: int, states: Tensor, selection: Selection) -> Prediction:
        return self._stage(layer + 1, states, selection.boxes)

    def loss(
        self, selection: Selection, layers: Sequence[Prediction], targets: Targets
    ) -> LossTerms:
        return vdetr_loss(selection, layers, targets, self.settings)

    def proposals(self, stage: Prediction) -> Proposals:
        scores = stage.class_logits.sigmoid()
        return Proposals(stage.boxes, scores.amax(-1), scores)

    def _stage(self, stage: int, features: Tensor, anchors: Tensor) -> Prediction:
        _, center, size, *_ = outputs = self.run_block(self.mlps[stage], self.norm(features))
        scale = size.clamp(max=_MAX_LOG_SCALE).exp()
        return assemble(
            anchors[..., :3] + center * anchors[..., 3:6], anchors[..., 3:6] * scale, outputs
        )
