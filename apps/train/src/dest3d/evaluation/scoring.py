"""Scoring a detector on labelled scenes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import distributed

import detheads
from dest3d.model.detector import Detector
from detdata import Entry, class_indices
from detdata.geometry import hulls
from detheads import Detections, Proposals, SceneHits


class ClassScore(NamedTuple):
    boxes: int
    AP25: float
    AP50: float
    recall25: float
    recall50: float


class MeanScore(NamedTuple):
    mAP25: float
    mAP50: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """All scores are fractions."""

    mAP25: float
    mAP50: float
    by_box: MeanScore
    """The same means, with each class weighed by its true boxes."""
    min_score: float | None
    """The threshold with the best F1 at IoU 0.25, for one class a box. None without any hit."""
    protocol: str
    classes: dict[str, ClassScore]
    precision: dict[str, list[float]]
    """By class, at IoU 0.25 and recalls of 0, 0.05 and so on."""
    layers: dict[int, MeanScore]
    """By decoder layer, each on its own. 0 is the stage before the decoder."""
    candidate_recall: float
    """The share of true boxes that held the starting point of a query."""
    scenes: dict[str, float]
    """Each scene's own mAP@0.25."""
    absent_classes: list[str]
    """The model's classes that have no true box here. They are left out of the means."""
    unknown_classes: list[str]
    """The data's classes that the model does not know. Their boxes are ignored."""

    def plain(self) -> dict[str, Any]:
        classes = {name: row._asdict() for name, row in self.classes.items()}
        layers = {layer: row._asdict() for layer, row in self.layers.items()}
        return asdict(self) | {
            "classes": classes,
            "layers": layers,
            "by_box": self.by_box._asdict(),
        }


class _Judged(NamedTuple):
    result: SceneHits
    for_people: SceneHits
    stages: list[SceneHits]
    with_candidate: int
    unknown: set[str]


def score_entries(
    detector: Detector,
    entries: Sequence[Entry],
    *,
    seed: int = 0,
    tta: bool = False,
    track: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
) -> Evaluation:
    """Score scenes one at a time. If torch.distributed is running, its processes share them.

    Args:
        seed: of the draw of each scene's points.
        tta: pool the boxes of each scene's four mirror images.
        track: wraps this process's scenes, to show progress.
    """
    shared = distributed.is_available() and distributed.is_initialized()
    rank, processes = (distributed.get_rank(), distributed.get_world_size()) if shared else (0, 1)
    upright = not any(entry.is_rotated for entry in entries)
    as_hulls = upright and bool(detector.card.settings.rotated)
    own = [_judge(detector, e, seed, tta, as_hulls) for e in track(entries[rank::processes])]
    shards = [own] * processes
    if shared:
        distributed.all_gather_object(shards, own)
        distributed.barrier()  # a process that exits in the midst of an exchange aborts
    judged = [shards[index % processes][index // processes] for index in range(len(entries))]

    classes = detector.classes
    first = detector.card.settings.decoder.layers + 1 - len(judged[0].stages)

    def mean(scenes: Sequence[SceneHits]) -> MeanScore:
        return MeanScore(*detheads.average_precision(scenes, len(classes)).mean.tolist())

    ap, recall, truths, precision = result = detheads.average_precision(
        [j.result for j in judged], len(classes)
    )
    mAP25, mAP50 = result.mean.tolist()
    return Evaluation(
        mAP25=mAP25,
        mAP50=mAP50,
        by_box=MeanScore(*(np.nansum(ap * truths, 1) / max(1, int(truths.sum()))).tolist()),
        min_score=detheads.best_threshold([j.for_people for j in judged]),
        protocol=_protocol(detector, len(entries), seed, tta, as_hulls),
        classes={
            classes[c]: ClassScore(int(truths[c]), *ap[:, c].tolist(), *recall[:, c].tolist())
            for c in np.flatnonzero(truths)
        },
        precision={classes[c]: precision[0, c].round(4).tolist() for c in np.flatnonzero(truths)},
        layers=dict(enumerate(map(mean, zip(*(j.stages for j in judged), strict=True)), first)),
        candidate_recall=sum(j.with_candidate for j in judged) / max(1, int(truths.sum())),
        scenes={e.name: mean([j.result]).mAP25 for e, j in zip(entries, judged, strict=True)},
        absent_classes=[classes[c] for c in np.flatnonzero(truths == 0)],
        unknown_classes=sorted(set().union(*(j.unknown for j in judged))),
    )


def _judge(detector: Detector, entry: Entry, seed: int, tta: bool, as_hulls: bool) -> _Judged:
    scene = entry.load()
    known = class_indices(scene.names, detector.classes)
    boxes, labels = torch.from_numpy(scene.boxes[known >= 0]), torch.from_numpy(known[known >= 0])
    result, stages, candidates = detector.predict_scene(scene, seed, tta, by_stage=True)

    def hits(
        proposals: Proposals, form: Callable[[Proposals], Detections] = detheads.for_every_class
    ) -> SceneHits:
        if as_hulls:
            proposals = proposals._replace(boxes=torch.from_numpy(hulls(proposals.boxes.numpy())))
        return detheads.judge_scene(form(proposals), boxes, labels)

    return _Judged(
        hits(result),
        hits(result, detheads.for_best_class),
        list(map(hits, stages)),
        int(detheads.points_in_boxes(candidates, boxes).any(1).sum()),
        {name for name, index in zip(scene.names, known, strict=True) if index < 0},
    )


def _protocol(detector: Detector, scenes: int, seed: int, tta: bool, as_hulls: bool) -> str:
    post, points = detector.card.settings.postprocess, detector.card.settings.inputs.eval_points
    mirrors = 4 if tta else detector.card.settings.mirrors
    steps = [
        "1 scene" if scenes == 1 else f"{scenes} scenes",
        "all points" if points is None else f"{points:,} points drawn with seed {seed}",
        "the last layer" if post.stages == 1 else f"the last {post.stages} stages pooled",
        f"{mirrors} mirror images pooled" if mirrors > 1 else "",
        f"boxes with under {post.min_points} points dropped" if post.min_points else "",
        f"NMS at {post.overlap} within a class",
        f"each box averaged with those that overlap it by {post.voting}" if post.voting else "",
        f"objectness above {post.min_objectness}" if post.min_objectness else "",
        "turned boxes scored by their upright bounds, as the labels are" if as_hulls else "",
        "each box scored for every class",
    ]
    return "; ".join(filter(None, steps))
