"""Scoring a detector on labelled scenes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import distributed

import detheads
from dest3d.evaluation.errors import ErrorAnalysis, analyse_errors
from dest3d.model.detector import Detector
from detdata import Entry, class_indices
from detdata.geometry import hulls
from detheads import Proposals, SceneHits, SceneMistakes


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
    errors: ErrorAnalysis
    layers: dict[int, MeanScore] = field(default_factory=dict)
    """By decoder layer, each on its own. 0 is the stage before the decoder."""
    candidate_recall: float | None = None
    """The share of true boxes that held the starting point of a query. None for label files."""
    scenes: dict[str, float]
    """Each scene's own mAP@0.25."""
    absent_classes: list[str]
    """The model's classes that have no true box here. They are left out of the means."""
    unknown_classes: list[str] = field(default_factory=list)
    """The data's classes that the model does not know. Their boxes are ignored."""

    def plain(self) -> dict[str, Any]:
        classes = {name: row._asdict() for name, row in self.classes.items()}
        layers = {layer: row._asdict() for layer, row in self.layers.items()}
        return asdict(self) | {
            "classes": classes,
            "layers": layers,
            "by_box": self.by_box._asdict(),
        }


class Judged(NamedTuple):
    """One scene's detections, beside its true boxes."""

    result: SceneHits
    mistakes: SceneMistakes
    """With one class a box."""


class _ModelJudged(NamedTuple):
    judged: Judged
    stages: list[SceneHits]
    with_candidate: int
    unknown: set[str]


def score_entries(
    detector: Detector,
    entries: Sequence[Entry],
    *,
    seed: int = 0,
    tta: bool = False,
    min_score: float | None = None,
    track: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
) -> Evaluation:
    """Score scenes one at a time. If torch.distributed is running, its processes share them.

    Args:
        seed: of the draw of each scene's points.
        tta: pool the boxes of each scene's four mirror images.
        min_score: from which mistakes are counted. By default that with the best F1.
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
    scenes = [shards[index % processes][index // processes] for index in range(len(entries))]

    judged = {entry.name: scene.judged for entry, scene in zip(entries, scenes, strict=True)}
    protocol = _protocol(detector, len(entries), seed, tta, as_hulls)
    result = pooled(judged, detector.classes, protocol, min_score)
    first = detector.card.settings.decoder.layers + 1 - len(scenes[0].stages)
    stages = enumerate(zip(*(scene.stages for scene in scenes), strict=True), first)
    truths = sum(row.boxes for row in result.classes.values())
    return replace(
        result,
        layers={layer: _mean(hits, detector.classes) for layer, hits in stages},
        candidate_recall=sum(scene.with_candidate for scene in scenes) / max(1, truths),
        unknown_classes=sorted(set().union(*(scene.unknown for scene in scenes))),
    )


def pooled(
    scenes: Mapping[str, Judged], classes: tuple[str, ...], protocol: str, min_score: float | None
) -> Evaluation:
    """The scores of all scenes together, without those that only a model can give."""
    ap, recall, truths, precision = result = detheads.average_precision(
        [scene.result for scene in scenes.values()], len(classes)
    )
    mistakes = {name: scene.mistakes for name, scene in scenes.items()}
    best = detheads.best_threshold([scene.hits for scene in mistakes.values()])
    mAP25, mAP50 = result.mean.tolist()
    return Evaluation(
        mAP25=mAP25,
        mAP50=mAP50,
        by_box=MeanScore(*(np.nansum(ap * truths, 1) / max(1, int(truths.sum()))).tolist()),
        min_score=best,
        protocol=protocol,
        classes={
            classes[c]: ClassScore(int(truths[c]), *ap[:, c].tolist(), *recall[:, c].tolist())
            for c in np.flatnonzero(truths)
        },
        precision={classes[c]: precision[0, c].round(4).tolist() for c in np.flatnonzero(truths)},
        errors=analyse_errors(mistakes, classes, (best or 0.0) if min_score is None else min_score),
        scenes={name: _mean([scene.result], classes).mAP25 for name, scene in scenes.items()},
        absent_classes=[classes[c] for c in np.flatnonzero(truths == 0)],
    )


def scene_count(scenes: int) -> str:
    return "1 scene" if scenes == 1 else f"{scenes} scenes"


def _mean(scenes: Sequence[SceneHits], classes: Sequence[str]) -> MeanScore:
    return MeanScore(*detheads.average_precision(scenes, len(classes)).mean.tolist())


def _judge(detector: Detector, entry: Entry, seed: int, tta: bool, as_hulls: bool) -> _ModelJudged:
    scene = entry.load()
    known = class_indices(scene.names, detector.classes)
    boxes, labels = torch.from_numpy(scene.boxes[known >= 0]), torch.from_numpy(known[known >= 0])
    result, stages, candidates = detector.predict_scene(scene, seed, tta, by_stage=True)

    def scored(proposals: Proposals) -> Proposals:
        if not as_hulls:
            return proposals
        return proposals._replace(boxes=torch.from_numpy(hulls(proposals.boxes.numpy())))

    def hits(proposals: Proposals) -> SceneHits:
        return detheads.judge_scene(detheads.for_every_class(scored(proposals)), boxes, labels)

    mistakes = detheads.diagnose_scene(detheads.for_best_class(scored(result)), boxes, labels)
    return _ModelJudged(
        Judged(hits(result), mistakes),
        list(map(hits, stages)),
        int(detheads.points_in_boxes(candidates, boxes).any(1).sum()),
        {name for name, index in zip(scene.names, known, strict=True) if index < 0},
    )


def _protocol(detector: Detector, scenes: int, seed: int, tta: bool, as_hulls: bool) -> str:
    post, points = detector.card.settings.postprocess, detector.card.settings.inputs.eval_points
    mirrors = 4 if tta else detector.card.settings.mirrors
    steps = [
        scene_count(scenes),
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
