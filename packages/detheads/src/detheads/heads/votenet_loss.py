"""VoteNet's targets and losses."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from detheads.blocks import take_rows
from detheads.heading import heading_losses
from detheads.heads.stage import of_class
from detheads.losses import cross_entropy, inside_targets, masked_sum
from detheads.records import LossTerms, Prediction, Selection, Targets
from detheads.settings import VoteSettings

_SCALE = 10.0
"""The factor on the whole loss."""


@dataclass(frozen=True, kw_only=True)
class Voted(Selection):
    """The queries are clusters of votes, and `first_anchors` their (batch, K, 3) centres."""

    votes: Tensor
    """(batch, M, 3): where each scene point expects the centre of its object."""


torch.export.register_dataclass(Voted, serialized_type_name="detheads.Voted")


def votenet_loss(
    selection: Voted,
    stages: Prediction,
    targets: Targets,
    mean_sizes: Tensor,
    settings: VoteSettings,
) -> LossTerms:
    """All of the stacked `stages` learn the same boxes, and share the weight of one."""
    assert selection.first_anchors is not None
    assert stages.objectness is not None and stages.size_logits is not None
    nearest, positive, negative = assign_clusters(selection.first_anchors, targets, settings)
    truth, labels = targets.take(nearest.expand_as(stages.objectness))

    def mean(values: Tensor, weight: float = 1.0, over: Tensor = positive) -> Tensor:
        return masked_sum(values, over) * (weight * _SCALE / len(values) / (over.sum() + 1e-6))

    logits = stages.objectness
    objectness = torch.where(positive, 0.8 * F.softplus(-logits), 0.2 * F.softplus(logits))
    # A Chamfer distance, which ignores the assignment.
    squared = _squared_distances(stages.boxes[..., :3], targets)
    center = mean(squared.amin(-1)) + mean(squared.amin(-2), over=targets.valid)
    size = F.huber_loss(
        of_class(stages.size, labels), truth[..., 3:6] / mean_sizes[labels] - 1, reduction="none"
    )
    heading_class, heading_residual = heading_losses(stages, truth[..., 6])
    errors, has_target = vote_errors(selection, targets, settings)
    return LossTerms(
        classes=mean(cross_entropy(stages.class_logits, labels), 0.1),
        center=center,
        size=mean(size.mean(-1)),
        size_class=mean(cross_entropy(stages.size_logits, labels), 0.1),
        heading_class=mean(heading_class, 0.1),
        heading_residual=mean(heading_residual),
        objectness=mean(objectness, 0.5, over=positive | negative),
        points=mean(errors[None], over=has_target)[0],
    )


@torch.no_grad()
def assign_clusters(
    centers: Tensor, targets: Targets, settings: VoteSettings
) -> tuple[Tensor, Tensor, Tensor]:
    """For (batch, K, 3) centres: the nearest true box, and which are positive and negative."""
    squared, nearest = _squared_distances(centers, targets).min(-1)
    distance = (squared + 1e-6).sqrt()
    return nearest, distance < settings.positive_distance, distance >= settings.negative_distance


def vote_errors(
    selection: Voted, targets: Targets, settings: VoteSettings
) -> tuple[Tensor, Tensor]:
    """Two of (batch, M): each vote's L1 distance from its target, and whether it has one.

    The target is the middle of the point's instance, if the settings ask for that and the data has
    masks. Else it is the centre of a box that holds the point: of several, the nearest the vote.
    """
    if settings.vote_target == "instance" and targets.masks is not None:
        assert targets.owners is not None
        middles = instance_middles(*targets.masks, targets.boxes.shape[1])
        wanted = take_rows(middles, targets.owners.clamp(min=0))
        return (selection.votes - wanted).abs().sum(-1), targets.owners >= 0
    holds = inside_targets(selection.points, targets)
    errors = (selection.votes[:, None] - targets.boxes[:, :, None, :3]).abs().sum(-1)
    return torch.where(holds, errors, torch.inf).amin(1), holds.any(1)


def instance_middles(points: Tensor, instances: Tensor, count: int) -> Tensor:
    """The middle of the bounds of each instance's points, or 0 where it has none.

    Args:
        points: (batch, N, 3).
        instances: (batch, N), each under `count`, and -1 for the points of no instance.

    Returns:
        (batch, count, 3).
    """
    rows = (instances + 1)[..., None].expand_as(points)
    empty = points.new_zeros(len(points), 1 + count, 3)
    low = empty.scatter_reduce(1, rows, points, "amin", include_self=False)
    high = empty.scatter_reduce(1, rows, points, "amax", include_self=False)
    return ((low + high) / 2)[:, 1:]


def _squared_distances(centers: Tensor, targets: Targets) -> Tensor:
    """(..., batch, K, 3) -> (..., batch, K, G), to the true centres. Padding is infinitely far."""
    squared = (centers[..., None, :] - targets.boxes[:, None, :, :3]).square().sum(-1)
    return torch.where(targets.valid[:, None], squared, torch.inf)
