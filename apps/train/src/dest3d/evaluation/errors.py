"""What went wrong, by class, kind of mistake and scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

import detheads
from detheads import Mistake, SceneMistakes

KINDS = [kind.name.lower() for kind in Mistake]


@dataclass(frozen=True)
class ClassErrors:
    boxes: int
    predicted: int
    precision: float | None
    recall: float | None
    """This and `precision` are None where there is no box to divide by."""


@dataclass(frozen=True)
class Confusion:
    true: str
    predicted: str
    boxes: int


@dataclass(frozen=True)
class SceneErrors:
    boxes: int
    mistakes: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class ErrorAnalysis:
    """At IoU 0.25, with one class a box. Scores are fractions."""

    mAP25: float
    costs: dict[str, float]
    """What `mAP25` gains if one kind of mistake alone is put right. They need not add up."""
    min_score: float
    """The fields below count the boxes from this score up."""
    classes: dict[str, ClassErrors]
    confusions: list[Confusion]
    """The commonest first."""
    scenes: dict[str, SceneErrors]


def analyse_errors(
    scenes: Mapping[str, SceneMistakes], classes: Sequence[str], min_score: float
) -> ErrorAnalysis:
    found = detheads.error_breakdown(list(scenes.values()), len(classes), min_score)
    by_class = np.column_stack([found.truths, found.predicted, found.found]).tolist()
    confusions = [
        Confusion(classes[true], classes[predicted], int(found.confusions[true, predicted]))
        for true, predicted in np.argwhere(found.confusions)
    ]
    return ErrorAnalysis(
        mAP25=found.mAP,
        costs=dict(zip(KINDS, found.costs.tolist(), strict=True)),
        min_score=min_score,
        classes={
            name: ClassErrors(boxes, predicted, _share(hits, predicted), _share(hits, boxes))
            for name, (boxes, predicted, hits) in zip(classes, by_class, strict=True)
            if boxes or predicted
        },
        confusions=sorted(confusions, key=lambda confusion: -confusion.boxes),
        scenes={
            name: SceneErrors(len(scene.true_labels), dict(zip(KINDS, counts, strict=True)))
            for (name, scene), counts in zip(scenes.items(), found.counts.tolist(), strict=True)
        },
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
