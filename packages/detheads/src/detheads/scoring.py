"""Mean average precision, by the protocol of the ScanNet and SUN RGB-D benchmarks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from detheads.boxes import paired_iou
from detheads.records import Detections

THRESHOLDS = (0.25, 0.5)
"""The IoUs at which the benchmarks count a box as right."""
RECALLS = np.linspace(0, 1, 21)


class SceneHits(NamedTuple):
    """All that the score needs from one scene. It is small, so scenes can be judged anywhere."""

    labels: NDArray[np.int64]
    scores: NDArray[np.floating]
    hits: NDArray[np.bool_]
    """(thresholds, detections): the true positives."""
    true_labels: NDArray[np.int64]


class AveragePrecision(NamedTuple):
    """Fractions, each (thresholds, classes). A class without true boxes has NaN."""

    ap: NDArray[np.float64]
    recall: NDArray[np.float64]
    truths: NDArray[np.int64]
    """(classes,): the number of true boxes."""
    precision: NDArray[np.float64]
    """(thresholds, classes, 21): the best precision at recalls of 0, 0.05 and so on, for plots."""

    @property
    def mean(self) -> NDArray[np.float64]:
        """(thresholds,): mAP over the classes that have true boxes, and 0 if none has."""
        return self.ap[:, self.truths > 0].sum(1) / max(1, int(np.count_nonzero(self.truths)))


def judge_scene(
    detections: Detections, boxes: Tensor, labels: Tensor, thresholds: Sequence[float] = THRESHOLDS
) -> SceneHits:
    """Compare detections with a scene's (G, 7) true boxes and their labels.

    A detection's candidate is the true box of its class that it overlaps most. It is a hit if that
    IoU is above the threshold and no better-scored detection has taken the box. There is no second
    choice.
    """
    order = detections.scores.cpu().argsort(descending=True, stable=True)
    found, found_labels, scores = (part.detach().cpu()[order] for part in detections)
    boxes, labels = boxes.cpu(), labels.cpu()
    rows, columns = (found_labels[:, None] == labels).nonzero(as_tuple=True)
    iou = found.new_zeros(len(found), len(boxes) + 1, dtype=torch.float64)
    iou[rows, columns] = paired_iou(found[rows].double(), boxes[columns].double())
    overlap, candidate = (part.numpy() for part in iou.max(1))

    hits = np.zeros((len(thresholds), len(found)), bool)
    for row, threshold in zip(hits, thresholds, strict=True):
        close = np.flatnonzero(overlap > threshold)
        row[close[np.unique(candidate[close], return_index=True)[1]]] = True
    return SceneHits(found_labels.numpy(), scores.numpy(), hits, labels.numpy())


def average_precision(scenes: Sequence[SceneHits], classes: int) -> AveragePrecision:
    """Pool the scenes, and integrate each class's best precision at each recall over all points."""
    if not scenes:
        raise ValueError("there are no scenes to score")
    labels, scores, hits, true_labels = (
        np.concatenate(part, -1) for part in zip(*scenes, strict=True)
    )
    truths = np.bincount(true_labels, minlength=classes)
    ap, recall = np.full((2, len(hits), classes), np.nan)
    curves = np.zeros((*ap.shape, len(RECALLS)))
    for label in np.flatnonzero(truths):
        own = np.flatnonzero(labels == label)
        ranked = hits[:, own[np.argsort(-scores[own], kind="stable")]]
        precision = ranked.cumsum(1) / np.arange(1, len(own) + 1)
        envelope = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        ap[:, label] = (envelope * ranked).sum(1) / truths[label]
        recall[:, label] = ranked.sum(1) / truths[label]
        for curve, found, best in zip(curves[:, label], ranked.cumsum(1), envelope, strict=True):
            curve[:] = np.append(best, 0)[np.searchsorted(found, RECALLS * truths[label] - 1e-9)]
    return AveragePrecision(ap, recall, truths, curves)


def best_threshold(scenes: Sequence[SceneHits]) -> float | None:
    """The least score to report for the best F1 at the first IoU. None if nothing is a hit."""
    _, scores, hits, true_labels = (np.concatenate(part, -1) for part in zip(*scenes, strict=True))
    if not hits[0].any():
        return None
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * hits[0, order].cumsum() / (np.arange(1, len(order) + 1) + len(true_labels))
    last = int(f1.argmax())
    return float(scores[order[last : last + 2]].mean())  # halfway to the next box
