"""3DETR's query selection, heads, matching and losses."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from detheads.blocks import MLP, take_rows, unit_extent
from detheads.boxes import paired_giou
from detheads.heading import heading_losses
from detheads.heads.base import BoxMLPs, Head, assemble, upright_boxes
from detheads.losses import cross_entropy, masked_sum, per_process
from detheads.matching import hungarian_match
from detheads.records import LossTerms, Prediction, Proposals, Selection, Targets, Task
from detheads.settings import DETRSettings


class DETRHead(Head):
    """Queries are spread evenly over the scene, and one set of heads serves all layers.

    The last class is the background. A centre lies within half a metre of its query's point, and a
    size is a share of the scene's.

    Args:
        inputs: the width of the backbone's features.
        sample: turns (batch, M, 3) points and a count into (batch, count) indices.
    """

    def __init__(
        self,
        inputs: int,
        sample: Callable[[Tensor, int], Tensor],
        task: Task,
        settings: DETRSettings = DETRSettings(),
    ) -> None:
        super().__init__(settings, task)
        self.settings, self.sample = settings, sample
        self.projection = MLP(inputs, self.width, steps=settings.memory_layers, bias=False)
        self.norm = nn.LayerNorm(self.width)
        self.mlps = BoxMLPs(self.width, self.classes + 1, self.bins, settings.dropout)

    def select(self, points: Tensor, features: Tensor, bounds: Tensor) -> Selection:
        index = self.sample(points, self.queries)
        origins = take_rows(points, index)
        return Selection(
            points=points,
            bounds=bounds,
            scene=self.projection(features),
            index=index,
            states=points.new_zeros(*index.shape, self.width),
            boxes=upright_boxes(origins, torch.ones_like(origins)),
        )

    def predict(self, layer: int, states: Tensor, selection: Selection) -> Prediction:
        _, center, size, *_ = outputs = self.run_block(self.mlps, self.norm(states))
        centers = selection.boxes[..., :3] + center.sigmoid() - 0.5
        return assemble(centers, size.sigmoid() * unit_extent(selection.bounds)[1], outputs)

    def predict_all(self, states: Sequence[Tensor], selection: Selection) -> list[Prediction]:
        """As one batch, so that BatchNorm's statistics are those of all layers."""
        return self.predict(0, torch.stack(list(states)), selection).unbind()

    def proposals(self, stage: Prediction) -> Proposals:
        probabilities = stage.class_logits.softmax(-1)
        return Proposals(stage.boxes, 1 - probabilities[..., -1], probabilities[..., :-1])

    @torch.no_grad()
    def match(self, selection: Selection, stages: Prediction, targets: Targets) -> Tensor:
        """(layers, batch, K): each query's true box, or -1."""
        settings, extent = self.settings, unit_extent(selection.bounds)[1][:, None]
        boxes, objectness, probabilities = self.proposals(stages)
        rows, truth = boxes[..., None, :], targets.boxes[:, None]
        cost = (
            settings.center_cost * ((rows[..., :3] - truth[..., :3]) / extent).abs().sum(-1)
            - probabilities.take_along_dim(targets.labels[None, :, None], -1)
            - settings.giou_cost * paired_giou(rows, truth, upright=self.bins == 1)
            - settings.objectness_cost * objectness[..., None]
        )
        return hungarian_match([cost], targets.counts, [[1] * len(boxes[0])])[0]

    def loss(
        self, selection: Selection, layers: Sequence[Prediction], targets: Targets
    ) -> LossTerms:
        settings, stages = self.settings, Prediction.stack(layers)
        match = self.match(selection, stages, targets)
        matched, (truth, labels) = match >= 0, targets.take(match)
        count = per_process(sum(targets.counts), match.device)

        def mean(values: Tensor, weight: float) -> Tensor:
            return masked_sum(values, matched) * (weight / count)

        weights = torch.where(matched, 1, settings.background_weight)
        entropy = weights * cross_entropy(
            stages.class_logits, torch.where(matched, labels, self.classes)
        )
        extent = unit_extent(selection.bounds)[1]
        errors = (stages.boxes[..., :6] - truth[..., :6]).abs() / extent.tile(2)
        heading_class, heading_residual = heading_losses(stages, truth[..., 6])
        giou = paired_giou(stages.boxes, truth, upright=self.bins == 1)
        return LossTerms(
            classes=settings.class_weight * entropy.sum((1, 2)) / weights.sum((1, 2)),
            center=mean(errors[..., :3].sum(-1), 5.0),
            size=mean(errors[..., 3:].sum(-1), 1.0),
            heading_class=mean(heading_class, 0.1),
            heading_residual=mean(heading_residual, 0.5),
            giou=mean(1 - giou, settings.giou_weight),
        )
