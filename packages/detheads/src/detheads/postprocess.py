"""From proposals to detections."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Literal

import torch
from torch import Tensor

from detheads.boxes import box_iou, extents
from detheads.ops.occupancy import holds_points
from detheads.ops.suppression import suppress
from detheads.records import Detections, Proposals
from detheads.settings import PostprocessSettings


def nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None = None,
    threshold: float = 0.25,
    *,
    measure: Literal["iou", "footprint_iou", "covered"] = "iou",
    valid: Tensor | None = None,
) -> Tensor:
    """Greedy non-maximum suppression, on the axis-aligned hulls of boxes, as the benchmarks
    have it.

    Args:
        boxes: (..., K, 7).
        scores: (..., K). Of equal scores the earlier wins.
        labels: (..., K). If given, a box suppresses only those with its own label.
        threshold: the overlap above which it does.
        measure: `covered` is the share of the lower-scored box that the other covers.
        valid: (..., K). A box that is not valid is neither kept nor suppresses another.

    Returns:
        (..., K) booleans: the boxes to keep.
    """
    for name, given in {"scores": scores, "labels": labels, "valid": valid}.items():
        if given is not None and (*given.shape, 7) != boxes.shape:
            raise ValueError(
                f"{name} {(*given.shape,)} must have one entry for each of boxes {(*boxes.shape,)}"
            )
    order = scores.argsort(dim=-1, descending=True, stable=True)
    hulls = torch.cat([boxes[..., :3], extents(boxes)], -1).take_along_dim(order[..., None], -2)
    if measure == "footprint_iou":
        hulls[..., 2], hulls[..., 5] = 0, 1
    labels = torch.zeros_like(order) if labels is None else labels.gather(-1, order)
    valid = torch.ones_like(order, dtype=torch.bool) if valid is None else valid.gather(-1, order)
    hulls, labels, valid = (t[None].flatten(0, order.ndim - 1) for t in (hulls, labels, valid))
    keep = suppress(hulls, labels, valid, threshold, measure != "covered").view(order.shape)
    return torch.empty_like(keep).scatter_(-1, order, keep)


def survivors(proposals: Proposals, points: Tensor, settings: PostprocessSettings) -> Tensor:
    """(K,) booleans: the proposals of one scene that hold points, pass NMS and are confident."""
    boxes, objectness, probabilities, _ = proposals
    valid = holds_points(boxes, points, settings.min_points) & (
        objectness > settings.min_objectness
    )
    return nms(boxes, objectness, probabilities.argmax(-1), settings.overlap, valid=valid)


def voted(winners: Proposals, pool: Proposals, overlap: float) -> Proposals:
    """Each winner as the mean of the pool's boxes that overlap it, by their scores for its class.

    The pool must hold the winners. A box that lies across a winner counts with its sides swapped.
    """
    scores = (pool.objectness[:, None] * pool.probabilities).T[winners.probabilities.argmax(-1)]
    weights = (box_iou(winners.boxes, pool.boxes) >= overlap) * scores**4  # the best matter most
    turns = pool.boxes[:, 6] - winners.boxes[:, 6:]
    quarters = (turns / (math.pi / 2)).round()
    sides = torch.where(quarters[..., None] % 2 == 1, pool.boxes[:, [4, 3, 5]], pool.boxes[:, 3:6])
    offsets = [
        pool.boxes[:, :3] - winners.boxes[:, None, :3],
        sides - winners.boxes[:, None, 3:6],
        (turns - quarters * (math.pi / 2))[..., None],
    ]
    shares = weights / weights.sum(1, keepdim=True).clamp(min=1e-30)
    return winners._replace(
        boxes=winners.boxes + (shares[..., None] * torch.cat(offsets, -1)).sum(1)
    )


def merge_tiles(by_cell: Mapping[tuple[int, int], Proposals], overlap: float) -> Proposals:
    """NMS over the tiles of a grid: between neighbours only, so that the time stays linear."""
    kept = []
    for (i, j), own in by_cell.items():
        cells = [c for c in product(range(i - 1, i + 2), range(j - 1, j + 2)) if c in by_cell]
        boxes, scores, probabilities, _ = Proposals.join(by_cell[cell] for cell in cells)
        keep = nms(boxes, scores, probabilities.argmax(-1), overlap)
        by_tile = keep.split([len(by_cell[cell].boxes) for cell in cells])
        kept.append(own.where(by_tile[cells.index((i, j))]))
    return Proposals.join(kept)


def for_every_class(proposals: Proposals) -> Detections:
    """The benchmarks' form: each box once for every class, scored objectness x probability."""
    boxes, objectness, probabilities, _ = proposals
    classes = probabilities.shape[1]
    labels = torch.arange(classes, device=boxes.device).repeat(len(boxes))
    scores = objectness[:, None] * probabilities
    return Detections(boxes.repeat_interleave(classes, 0), labels, scores.flatten())


def for_best_class(proposals: Proposals) -> Detections:
    """The form for people: each box once, with its likeliest class and objectness, best first."""
    scores, order = proposals.objectness.sort(descending=True, stable=True)
    return Detections(proposals.boxes[order], proposals.probabilities[order].argmax(-1), scores)
