"""V-DETR's one-to-many matching and losses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from detheads.boxes import paired_giou, volumes
from detheads.heading import heading_losses
from detheads.losses import cheapest_box, focal_loss, inside_targets, masked_sum, per_process
from detheads.matching import hungarian_match
from detheads.records import LossTerms, Prediction, Selection, Targets
from detheads.settings import VDETRSettings

_EPS = 1e-5
_MAX_VOLUME = 100.0
"""Cubic metres. Larger boxes do not label the points in them."""


class _Group(NamedTuple):
    """Stages that share their anchors and their targets."""

    stages: Prediction
    anchors: Tensor
    targets: Targets
    repeats: list[int]
    """How often each scene's boxes are listed."""

    @property
    def listed(self) -> int:
        return sum(n * times for n, times in zip(self.targets.counts, self.repeats, strict=True))


def vdetr_matches(
    selection: Selection, layers: Sequence[Prediction], targets: Targets, settings: VDETRSettings
) -> list[Tensor]:
    """Each row's true box or -1: (1, batch, M) for stage 0, and (layers, batch, K) for the rest."""
    return _match(_groups(selection, layers, targets, settings), settings)


def vdetr_loss(
    selection: Selection, layers: Sequence[Prediction], targets: Targets, settings: VDETRSettings
) -> LossTerms:
    groups = _groups(selection, layers, targets, settings)
    # Without boxes the loss is zero, but it still reaches every parameter: processes stay in step.
    present, device = 1.0 if any(targets.counts) else 0.0, targets.boxes.device
    scales = [present / per_process(group.listed, device) for group in groups]
    matches = zip(groups, _match(groups, settings), scales, strict=True)
    terms = [_terms(group, match, settings) * scale for group, match, scale in matches]
    points = _point_loss(selection, targets) * (settings.point_weight * scales[0])
    classes, center, size, heading_class, heading_residual, giou = torch.cat(terms, 1)
    return LossTerms(classes, center, size, heading_class, heading_residual, giou, points=points)


def _groups(
    selection: Selection, layers: Sequence[Prediction], targets: Targets, settings: VDETRSettings
) -> list[_Group]:
    assert selection.first is not None and selection.first_anchors is not None
    one_class = replace(targets, labels=torch.zeros_like(targets.labels))
    # If repeats took all the queries, none would learn to say that nothing is there.
    repeats = [
        max(1, min(settings.repeats, settings.queries // (2 * n or 1))) for n in targets.counts
    ]
    return [
        _Group(
            Prediction.stack([selection.first]),
            selection.first_anchors,
            one_class,
            [1] * len(repeats),
        ),
        _Group(Prediction.stack(layers), selection.boxes, targets, repeats),
    ]


def _box_errors(
    center: Tensor, size: Tensor, boxes: Tensor, anchors: Tensor, truth: Tensor, upright: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The L1 errors of the raw centre and size, and 1 - GIoU. All arguments broadcast."""
    scale = anchors[..., 3:6] + _EPS
    offset, log_scale = (
        (truth[..., :3] - anchors[..., :3]) / scale,
        ((truth[..., 3:6] + _EPS) / scale).log(),
    )
    giou = paired_giou(boxes, truth, upright=upright)
    return (center - offset).abs().sum(-1), (size - log_scale).abs().sum(-1), 1 - giou


@torch.no_grad()
def _match(groups: list[_Group], settings: VDETRSettings) -> list[Tensor]:
    costs = []
    for stages, anchors, targets, _ in groups:
        labels = targets.labels[None, :, None]
        score = stages.class_logits.take_along_dim(labels, -1).sigmoid()
        if_matched = -0.25 * (1 - score).square() * (score + 1e-8).log()
        if_not = -0.75 * score.square() * (1 - score + 1e-8).log()
        center, size, boxes = (t[..., None, :] for t in (stages.center, stages.size, stages.boxes))
        upright, truth = stages.heading_logits.shape[-1] == 1, targets.boxes[:, None]
        center, size, giou = _box_errors(center, size, boxes, anchors[..., None, :], truth, upright)
        costs.append(
            settings.class_weight * (if_matched - if_not)
            + settings.center_weight * center
            + settings.size_weight * size
            + settings.giou_weight * giou
        )
    return hungarian_match(costs, groups[0].targets.counts, [group.repeats for group in groups])


def _terms(group: _Group, match: Tensor, settings: VDETRSettings) -> Tensor:
    """(6, stages): the weighted sums."""
    stages, anchors, targets, _ = group
    matched, (truth, labels) = match >= 0, targets.take(match)
    upright = stages.heading_logits.shape[-1] == 1
    center, size, giou = _box_errors(
        stages.center, stages.size, stages.boxes, anchors, truth, upright
    )
    heading_class, heading_residual = heading_losses(stages, truth[..., 6])
    return torch.stack(
        [
            settings.class_weight * _class_loss(stages.class_logits, labels, matched).sum((1, 2)),
            settings.center_weight * masked_sum(center, matched),
            settings.size_weight * masked_sum(size, matched),
            settings.heading_class_weight * masked_sum(heading_class, matched),
            settings.heading_residual_weight * masked_sum(heading_residual, matched),
            settings.giou_weight * masked_sum(giou, matched),
        ]
    )


def _class_loss(logits: Tensor, labels: Tensor, matched: Tensor) -> Tensor:
    classes = torch.arange(logits.shape[-1], device=logits.device)
    return focal_loss(logits, (labels[..., None] == classes) & matched[..., None]).sum(-1)


def _point_loss(selection: Selection, targets: Targets) -> Tensor:
    """A point has the class of the smallest true box that holds it."""
    assert selection.point_logits is not None
    volume = volumes(targets.boxes)[..., None]
    box = cheapest_box(inside_targets(selection.points, targets) & (volume < _MAX_VOLUME), volume)
    return _class_loss(selection.point_logits, targets.take(box)[1], box >= 0).sum()
