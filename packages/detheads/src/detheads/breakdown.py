"""What kinds of mistake a detector makes, and how much mAP each costs.

The method is that of TIDE (Bolya et al., 2020): correct one kind, and see what the score gains.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from detheads.boxes import box_iou
from detheads.records import Detections
from detheads.scoring import SceneHits, average_precision, judge_scene

NEAR = 0.1
"""The IoU under which a box has nothing to do with a true one."""
_HIT = -1


class Mistake(IntEnum):
    WRONG_CLASS = 0
    """It lies on a true box of another class."""
    LOOSE_BOX = 1
    """It overlaps a true box of its class, but too little."""
    DUPLICATE = 2
    """A better-scored box has found its true box."""
    BACKGROUND = 3
    """Any other false box."""
    MISSED = 4
    """A true box that is not found, not even loosely or under a wrong class."""


class SceneMistakes(NamedTuple):
    """One scene's n detections, by falling score."""

    labels: NDArray[np.int64]
    scores: NDArray[np.floating]
    kinds: NDArray[np.int64]
    """(n,): a `Mistake`, or -1 for a hit."""
    targets: NDArray[np.int64]
    """(n,): the true box that it finds or nearly finds, or -1."""
    true_labels: NDArray[np.int64]

    def above(self, min_score: float) -> "SceneMistakes":
        keep = self.scores >= min_score
        kept = self.labels[keep], self.scores[keep], self.kinds[keep], self.targets[keep]
        return SceneMistakes(*kept, self.true_labels)

    @property
    def missed(self) -> NDArray[np.bool_]:
        """(true boxes,)."""
        return ~np.isin(np.arange(len(self.true_labels)), self.targets)

    @property
    def hits(self) -> SceneHits:
        return SceneHits(self.labels, self.scores, (self.kinds == _HIT)[None], self.true_labels)


class Breakdown(NamedTuple):
    """Scores are fractions. All but `mAP` and `costs` count the boxes from the least score up."""

    mAP: float
    costs: NDArray[np.float64]
    """(5,): what mAP gains if one `Mistake` alone is put right. They need not add up."""
    counts: NDArray[np.int64]
    """(scenes, 5): of each `Mistake`."""
    found: NDArray[np.int64]
    predicted: NDArray[np.int64]
    truths: NDArray[np.int64]
    """This and the two above: (classes,) hits, detections and true boxes."""
    confusions: NDArray[np.int64]
    """(true classes, predicted classes): the boxes of a wrong class."""


def diagnose_scene(
    detections: Detections, boxes: Tensor, labels: Tensor, threshold: float = 0.25
) -> SceneMistakes:
    """Sort a scene's detections, one class a box, into `judge_scene`'s hits and the mistakes."""
    order = detections.scores.cpu().argsort(descending=True, stable=True)
    judged = judge_scene(detections, boxes, labels, [threshold])
    iou = box_iou(detections.boxes.detach().cpu()[order].double(), boxes.cpu().double()).numpy()
    is_own = judged.labels[:, None] == judged.true_labels
    # The spare column lets a scene without true boxes pass.
    own, other = (np.pad(iou * mask, [(0, 0), (0, 1)]) for mask in (is_own, ~is_own))
    cases = [
        (judged.hits[0], _HIT, own),
        (own.max(1) > threshold, Mistake.DUPLICATE, own),
        (other.max(1) > threshold, Mistake.WRONG_CLASS, other),
        (own.max(1) > NEAR, Mistake.LOOSE_BOX, own),
    ]
    conditions = [condition for condition, _, _ in cases]
    kinds = np.select(conditions, [int(kind) for _, kind, _ in cases], int(Mistake.BACKGROUND))
    targets = np.select(conditions, [overlap.argmax(1) for _, _, overlap in cases], -1)
    return SceneMistakes(judged.labels, judged.scores, kinds, targets, judged.true_labels)


def error_breakdown(
    scenes: Sequence[SceneMistakes], classes: int, min_score: float = 0.0
) -> Breakdown:
    """Pool the scenes that `diagnose_scene` has sorted."""
    plain = average_precision([scene.hits for scene in scenes], classes)
    costs = np.zeros(len(Mistake))
    for kind in Mistake:
        ap = average_precision([_without(kind, scene) for scene in scenes], classes).ap
        # A class that was missed altogether has nothing left to find.
        gains = (np.nan_to_num(ap, nan=1) - plain.ap)[0, plain.truths > 0]
        costs[kind] = gains.sum() / max(1, len(gains))

    counts = np.zeros((len(scenes), len(Mistake)), np.int64)
    found, predicted = np.zeros((2, classes), np.int64)
    confusions = np.zeros((classes, classes), np.int64)
    for row, scene in zip(counts, (scene.above(min_score) for scene in scenes), strict=True):
        np.add.at(row, scene.kinds[scene.kinds != _HIT], 1)
        row[Mistake.MISSED] = scene.missed.sum()
        np.add.at(found, scene.labels[scene.kinds == _HIT], 1)
        np.add.at(predicted, scene.labels, 1)
        confused = scene.kinds == Mistake.WRONG_CLASS
        np.add.at(
            confusions, (scene.true_labels[scene.targets[confused]], scene.labels[confused]), 1
        )
    return Breakdown(
        float(plain.mean[0]), costs, counts, found, predicted, plain.truths, confusions
    )


def _without(kind: Mistake, scene: SceneMistakes) -> SceneHits:
    """The scene with one kind of mistake put right.

    The best of those that aim at a true box that nothing finds becomes its hit. The others go.
    """
    if kind == Mistake.MISSED:
        return scene.hits._replace(true_labels=scene.true_labels[~scene.missed])
    hits, labels = scene.kinds == _HIT, scene.labels.copy()
    is_free = (scene.targets >= 0) & ~np.isin(scene.targets, scene.targets[hits])
    aiming = np.flatnonzero((scene.kinds == kind) & is_free)
    best = aiming[np.unique(scene.targets[aiming], return_index=True)[1]]
    hits[best], labels[best] = True, scene.true_labels[scene.targets[best]]
    keep = hits | (scene.kinds != kind)
    return SceneHits(labels[keep], scene.scores[keep], hits[None, keep], scene.true_labels)
