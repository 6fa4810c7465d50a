"""GroupFree's query selection, heads and losses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from detheads.blocks import MLP, take_rows
from detheads.boxes import extents
from detheads.heading import heading_losses
from detheads.heads.base import Head
from detheads.heads.stage import Stage, of_class, scored
from detheads.losses import cheapest_box, cross_entropy, focal_loss, inside_targets, masked_sum
from detheads.records import LossTerms, Prediction, Proposals, Selection, Targets, Task
from detheads.settings import GroupFreeSettings

_CLOSEST = 4
"""Scene points of each true box that should become queries."""
_SCALE = 10.0
"""The factor on the whole loss."""


class GroupFreeHead(Head):
    """The points that look most like centres become queries. Each answers for its own object.

    Args:
        inputs: the width of the backbone's features.
        layers: the depth of the decoder.
    """

    def __init__(
        self,
        inputs: int,
        layers: int,
        task: Task,
        settings: GroupFreeSettings = GroupFreeSettings(),
    ) -> None:
        super().__init__(settings, task)
        self.settings, width = settings, settings.width
        self.sampler = MLP(inputs, width, 1)
        self.state_projection, self.projection = nn.Linear(inputs, width), nn.Linear(inputs, width)
        outputs = self.classes, self.bins, settings.sizes == "by_class"
        self.first = Stage(inputs, width, *outputs)
        self.mlps = nn.ModuleList(Stage(width, width, *outputs) for _ in range(layers))

    def select(self, points: Tensor, features: Tensor, bounds: Tensor) -> Selection:
        point_logits = self.sampler(features).float()
        index = point_logits[..., 0].topk(self.queries).indices
        chosen = take_rows(features, index)
        first = self.first(chosen, take_rows(points, index), self.mean_sizes)
        return Selection(
            points=points,
            bounds=bounds,
            scene=self.projection(features),
            index=index,
            states=self.state_projection(chosen),
            boxes=first.boxes.detach(),
            point_logits=point_logits,
            first=first,
        )

    def predict(self, layer: int, states: Tensor, selection: Selection) -> Prediction:
        origins = take_rows(selection.points, selection.index)
        return self.mlps[layer](states, origins, self.mean_sizes)

    def decoder_inputs(self) -> list[nn.Module]:
        return [self.state_projection, self.projection]

    def stages(self, selection: Selection, layers: Sequence[Prediction]) -> list[Prediction]:
        assert selection.first is not None
        return [selection.first, *layers]

    def proposals(self, stage: Prediction) -> Proposals:
        return scored(stage)

    def loss(
        self, selection: Selection, layers: Sequence[Prediction], targets: Targets
    ) -> LossTerms:
        settings, stages = self.settings, Prediction.stack(self.stages(selection, layers))
        assert stages.objectness is not None
        offsets = selection.points[:, None] - targets.boxes[:, :, None, :3]
        owners = targets.owners
        if owners is None:
            owners = cheapest_box(inside_targets(selection.points, targets), offsets.norm(dim=-1))
        own = owners.gather(1, selection.index).expand_as(stages.objectness)
        positive, (truth, labels) = own >= 0, targets.take(own)
        per_stage = _SCALE / len(stages.boxes)

        def mean(values: Tensor, weight: float = 1.0) -> Tensor:
            return masked_sum(values, positive) * (weight * per_stage / (positive[0].sum() + 1e-6))

        center = F.smooth_l1_loss(
            stages.boxes[..., :3], truth[..., :3], reduction="none", beta=settings.center_delta
        )
        size, wanted = (
            stages.size,
            extents(truth) if settings.size_target == "extent" else truth[..., 3:6],
        )
        size_class = None
        if stages.size_logits is not None:
            size, wanted = of_class(size, labels), wanted / self.mean_sizes[labels] - 1
            size_class = mean(cross_entropy(stages.size_logits, labels), 0.1)
        heading_class, heading_residual = heading_losses(
            stages, truth[..., 6], settings.heading_delta
        )
        objectness = focal_loss(stages.objectness, positive).mean((1, 2))
        return LossTerms(
            classes=mean(cross_entropy(stages.class_logits, labels), 0.1),
            center=mean(center.sum(-1)),
            size=mean(
                F.huber_loss(size, wanted, reduction="none", delta=settings.size_delta).sum(-1)
            ),
            size_class=size_class,
            heading_class=mean(heading_class, 0.1),
            heading_residual=mean(heading_residual),
            objectness=objectness * (settings.objectness_weight * per_stage),
            points=_sampling_loss(selection, offsets, owners, targets)
            * (settings.sampling_weight * _SCALE),
        )


def _sampling_loss(
    selection: Selection, offsets: Tensor, owners: Tensor, targets: Targets
) -> Tensor:
    """Of each box's own points, the few closest to its centre are positive."""
    assert selection.point_logits is not None
    is_own = owners[:, None] == torch.arange(offsets.shape[1], device=owners.device)[:, None]
    distance = (offsets / (extents(targets.boxes)[:, :, None] + 1e-6)).norm(dim=-1)
    closest = torch.where(is_own, distance, torch.inf).topk(
        min(_CLOSEST, owners.shape[1]), largest=False
    )
    positive = (torch.zeros_like(is_own).scatter(-1, closest.indices, True) & is_own).any(1)
    return focal_loss(selection.point_logits[..., 0], positive).mean()
