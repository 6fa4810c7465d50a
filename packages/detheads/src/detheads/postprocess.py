"""From proposals to detections."""

from typing import Literal

import torch
from torch import Tensor

from detheads.boxes import extents, points_in_boxes, shared_length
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
    order = scores.argsort(dim=-1, descending=True, stable=True)
    hulls = torch.cat([boxes[..., :3], extents(boxes)], -1).take_along_dim(order[..., None], -2)
    axes = 2 if measure == "footprint_iou" else 3
    shared = shared_length(hulls[..., :, None, :], hulls[..., None, :, :], 0)
    for axis in range(1, axes):
        shared *= shared_length(hulls[..., :, None, :], hulls[..., None, :, :], axis)
    size = hulls[..., 3 : 3 + axes].prod(-1)
    whole = size[..., None, :]
    if measure != "covered":
        whole = whole + size[..., :, None] - shared
    suppresses = (shared > threshold * whole).triu(1)
    if labels is not None:
        labels = labels.gather(-1, order)
        suppresses &= labels[..., :, None] == labels[..., None, :]

    # Each round settles one more link of every chain of overlaps. The fixed point is greedy NMS.
    keep = allowed = (
        torch.ones_like(order, dtype=torch.bool) if valid is None else valid.gather(-1, order)
    )
    while not torch.equal(keep, after := allowed & ~(suppresses & keep[..., None]).any(-2)):
        keep = after
    return torch.empty_like(keep).scatter_(-1, order, keep)


def holds_points(boxes: Tensor, points: Tensor, count: int) -> Tensor:
    """(K, 7) and (N, 3) -> (K,): whether each box holds at least `count` points."""
    found = torch.zeros_like(boxes[:, 0], dtype=torch.int64)
    parts = max(1, len(points) // 2048)
    for part in range(parts):  # a thin sample settles most boxes
        unsure = (found < count).nonzero()[:, 0]
        if len(unsure) == 0:
            break
        found[unsure] += points_in_boxes(points[part::parts], boxes[unsure]).sum(1)
    return found >= count


def survivors(proposals: Proposals, points: Tensor, settings: PostprocessSettings) -> Tensor:
    """(K,) booleans: the proposals of one scene that hold points, pass NMS and are confident."""
    boxes, objectness, probabilities = proposals
    valid = holds_points(boxes, points, settings.min_points) & (
        objectness > settings.min_objectness
    )
    return nms(boxes, objectness, probabilities.argmax(-1), settings.overlap, valid=valid)


def for_every_class(proposals: Proposals) -> Detections:
    """The benchmarks' form: each box once for every class, scored objectness x probability."""
    boxes, objectness, probabilities = proposals
    classes = probabilities.shape[1]
    labels = torch.arange(classes, device=boxes.device).repeat(len(boxes))
    scores = objectness[:, None] * probabilities
    return Detections(boxes.repeat_interleave(classes, 0), labels, scores.flatten())


def for_best_class(proposals: Proposals) -> Detections:
    """The form for people: each box once, with its likeliest class and objectness, best first."""
    scores, order = proposals.objectness.sort(descending=True, stable=True)
    return Detections(proposals.boxes[order], proposals.probabilities[order].argmax(-1), scores)
