"""The dense head's targets and losses. Nothing here waits for the device."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from detheads.boxes import paired_iou
from detheads.losses import per_process
from detheads.ops.footprint.reference import into_frame
from detheads.records import LossTerms, Prediction, Selection, Targets
from detheads.settings import DenseSettings

_MARGIN = 0.08
"""Metres by which a scene point may lie outside its box, as a voxel's corner does."""
_FAR = 1e6


class _Assignment(NamedTuple):
    """Each field is (batch, rows)."""

    box: Tensor
    """The row's true box."""
    share: Tensor
    """Its part in learning that box. The parts of a box sum to 1 in each stage."""
    is_scored: Tensor
    """Whether its score should be its IoU with that box, and not 0."""


def repeats(points: Tensor) -> Tensor:
    """(batch, M): the copies of its last point, with which a small scene fills its rows."""
    return F.pad((points[:, 1:] == points[:, :-1]).all(-1), (1, 0))


def dense_loss(
    selection: Selection,
    layers: Sequence[Prediction],
    targets: Targets,
    settings: DenseSettings,
    rotated: bool,
) -> LossTerms:
    """The rows of all stages stand side by side: M of the first, then K of each layer."""
    assert selection.first is not None and selection.point_logits is not None
    rows = Prediction.side_by_side([selection.first, *layers])
    count = selection.points.shape[1]
    of_points, is_inside = _assign_points(selection.points, targets, settings)
    by_layer = rows.boxes[:, count:].unflatten(1, (len(layers), -1))
    of_queries = _assign_queries(by_layer, targets, settings, rotated)
    box, share, is_scored = (torch.cat(pair, 1) for pair in zip(of_points, of_queries, strict=True))

    truth, labels = targets.take(box)
    iou = paired_iou(rows.boxes, truth, upright=not rotated)
    is_class = labels[..., None] == torch.arange(rows.class_logits.shape[-1], device=box.device)
    scores = _quality_loss(rows.class_logits, is_class * (iou.detach() * is_scored)[..., None])
    of_first, of_layers = scores.split([count, by_layer[0].numel() // 7], 1)
    is_new = ~repeats(selection.points)
    classes = (of_first * is_new).sum() / is_scored[:, :count].sum().clamp(min=1)
    classes = classes + len(layers) * of_layers.sum() / is_scored[:, count:].sum().clamp(min=1)
    points = _quality_loss(selection.point_logits, is_class[:, :count] & is_inside[..., None])

    weights = share / per_process(sum(targets.counts), box.device)
    logs, yaw = truth[..., 3:6].clamp(min=0.01).log(), truth[..., 6:]
    x, y, z = logs.split(1, -1)
    axes = torch.cat([(4 * yaw).cos(), (4 * yaw).sin()], -1)
    stretch = (x - y) / 2 * torch.cat([(2 * yaw).cos(), (2 * yaw).sin()], -1)

    def distance(found: Tensor, wanted: Tensor) -> Tensor:
        return (torch.linalg.vector_norm(found - wanted, dim=-1) * weights).sum()

    return LossTerms(
        classes=settings.class_weight * classes,
        center=distance(rows.center, truth[..., :3]),
        size=distance(rows.size, torch.cat([(x + y) / 2, z], -1)) / 2,
        heading_class=distance(rows.heading_logits, axes) / 2,
        heading_residual=distance(rows.heading_residuals, stretch) / 2,
        giou=settings.iou_weight * ((1 - iou) * weights).sum(),
        points=settings.point_weight * (points * is_new).sum() / is_inside.sum().clamp(min=1),
    )


def _quality_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """Summed over the classes: the cross-entropy, weighed by the square of the score's error."""
    wanted = wanted.to(logits.dtype)
    entropy = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return (entropy * (logits.sigmoid() - wanted).square()).sum(-1)


@torch.no_grad()
def _assign_points(
    points: Tensor, targets: Targets, settings: DenseSettings
) -> tuple[_Assignment, Tensor]:
    """A box's most central points are its own. Any other is the smallest box's that holds it.

    Also returns whether each point has a box.
    """
    boxes, valid = targets.boxes[:, :, None], targets.valid[..., None]
    x, y, z = (points[:, None] - boxes[..., :3]).unbind(-1)
    offsets = torch.stack([*into_frame(x, y, boxes[..., 6]), z], -1).abs()
    outside = (offsets - boxes[..., 3:6] / 2 - _MARGIN).amax(-1).clamp(min=0)
    outside = outside.masked_fill(repeats(points)[:, None], _FAR)
    cost = (offsets / (boxes[..., 3:6] + 0.3)).norm(dim=-1) + 20 * outside
    closest = cost.topk(min(settings.central_points, points.shape[1]), largest=False)
    is_central = (cost <= closest.values[..., -1:]) & (outside == 0)
    is_central |= cost == closest.values[..., :1]  # even a box that holds no scene point has one

    rank = torch.where(is_central, cost, 100 + boxes[..., 3:6].prod(-1))
    rank, box = torch.where((is_central | (outside == 0)) & valid, rank, _FAR).min(1)
    is_scored, has_box = rank < 100, rank < _FAR
    # Only central points become queries, so half of a box's weight is theirs.
    share = (_shares(box, is_scored, targets) + _shares(box, has_box, targets)) / 2
    return _Assignment(box, share, is_scored), has_box


@torch.no_grad()
def _assign_queries(
    boxes: Tensor, targets: Targets, settings: DenseSettings, rotated: bool
) -> _Assignment:
    """Each of (batch, layers, K) boxes learns the true box that it overlaps most, if enough."""
    iou = paired_iou(boxes[..., None, :], targets.boxes[:, None, None], upright=not rotated)
    iou = iou * targets.valid[:, None, None]
    overlap, box = iou.max(-1)
    best = iou.amax(2).gather(2, box)  # a true box that none overlaps enough keeps its best
    is_scored = (overlap >= best.clamp(max=settings.least_iou)) & (overlap > 0)
    share = _shares(box, is_scored, targets)
    return _Assignment(box.flatten(1), share.flatten(1), is_scored.flatten(1))


def _shares(box: Tensor, chosen: Tensor, targets: Targets) -> Tensor:
    """For the chosen of (..., rows): 1 over the number of them that have the same box."""
    ones = chosen.float()
    counts = ones.new_zeros(*box.shape[:-1], targets.valid.shape[1]).scatter_add_(-1, box, ones)
    return ones / counts.gather(-1, box).clamp(min=1)
