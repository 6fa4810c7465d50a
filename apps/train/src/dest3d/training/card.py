"""The model that a run's data calls for."""

from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from dest3d.config.card import ModelCard, read_card
from dest3d.config.job import Job
from dest3d.errors import UsageError
from dest3d.model.tiling import MAX_TILE, MIN_TILE
from dest3d.training.monitor import Monitor
from detdata import Dataset, class_indices
from detdata.orientation import spans, wall_yaw
from detdata.placing import require_plausible
from detdata.tiling import storeys

_MIXED_DROPOUT = 0.2
"""Where only some scans have colour, the model learns to do with it and without."""


class _SceneFacts(NamedTuple):
    """What the model's settings need to know of one scene."""

    points: int
    footprint: float
    has_color: bool
    has_hanging_box: bool
    digest: str
    is_aligned: bool | None
    """None for all but the first few, since it takes a while."""


def card_for(
    job: Job, data: Dataset, is_given: bool = False, monitor: Monitor = Monitor()
) -> ModelCard:
    """Settle what the settings leave to the data. Stops on scans that cannot be trained on.

    `is_given` says that the caller made the data set, which is then neither a folder nor generated.
    """
    scenes, inputs = _survey(job, data, is_given, monitor), job.inputs
    rotated = data.rotated if job.rotated is None else job.rotated
    if inputs.color is None:
        inputs = replace(inputs, color=any(s.has_color for s in scenes))
        if inputs.needs_color and not all(s.has_color for s in scenes):
            inputs = replace(inputs, color_dropout=_MIXED_DROPOUT)
    if inputs.ceiling is None:
        hangs = not data.benchmark and any(s.has_hanging_box for s in scenes)
        inputs = replace(inputs, ceiling=hangs)
    if inputs.align is None:
        lined_up = mean(s.is_aligned for s in scenes if s.is_aligned is not None) >= 0.75
        inputs = replace(inputs, align=lined_up and not rotated and data.frame == "room")
    if inputs.tile is None and data.frame == "room":
        rooms = [s.footprint for s in scenes if s.footprint < MAX_TILE]
        inputs = replace(
            inputs, tile=MAX_TILE if data.benchmark else round(max([MIN_TILE, *rooms]), 1)
        )
    if (
        inputs.eval_points is None
        and not data.benchmark
        and median(s.points for s in scenes) > 2 * inputs.points
    ):
        # With all points, it would see a density that it never learnt.
        inputs = replace(inputs, eval_points=inputs.points)
    if job.backbone.is_sparse and inputs.features == 0:
        inputs = replace(inputs, shape=True)  # a sparse network sees nothing but its features
    source = f"{data.benchmark}, {data.label_version} labels" if data.benchmark else "own scans"
    card = ModelCard(
        settings=replace(job.model, inputs=replace(inputs, frame=data.frame), rotated=rotated),
        classes=data.classes,
        mean_sizes=tuple((x, y, z) for x, y, z in data.mean_sizes().tolist()),
        origin=f"{job.preset}, trained on {source if job.data else data.description}",
        trained_on=tuple(s.digest for s in scenes[: len(data.train)] if s.digest),
    )
    return card if job.init is None else _continuing(card, read_card(job.init), job)


def _continuing(card: ModelCard, start: ModelCard, job: Job) -> ModelCard:
    """Fine-tuning on a few scans with most of a model's classes does not cost it the rest."""
    card = replace(card, trained_on=tuple(dict.fromkeys(start.trained_on + card.trained_on)))
    all_are_known = min(class_indices(card.classes, start.classes)) >= 0
    has_most = 2 * len(card.classes) > len(start.classes)
    if job.preset == "finetune" and not job.classes and all_are_known and has_most:
        return replace(card, classes=start.classes, mean_sizes=start.mean_sizes)
    return card


def _survey(job: Job, data: Dataset, is_given: bool, monitor: Monitor) -> list[_SceneFacts]:
    """Load all of people's own scans, and a few of any other data."""
    entries = [*data.train, *data.val]
    for entry in entries if data.benchmark else []:
        if not Path(entry.source).exists():
            raise UsageError(
                f"{entry.source} is in the index, but is missing. Copy the whole data set"
            )
    stride, scenes = max(1, len(entries) // 8), list[_SceneFacts]()
    chosen = entries if (job.data or is_given) and not data.benchmark else entries[::stride]
    for index, entry in enumerate(monitor.track(chosen, "reading scans")):
        scene = entry.load()
        if job.data:
            require_plausible(scene, entry.source, data, job, with_up=index < 8)
        if job.inputs.needs_color and scene.rgb is None:
            raise UsageError(
                f"{entry.source} has no colour. Export it with colour, or give --inputs.color False"
            )
        footprint = float(np.ptp(spans(scene.xyz), axis=0)[:2].max())
        aligned = None if index >= 8 else bool(data.benchmark) or wall_yaw(scene.xyz) == 0
        bottoms = (own.boxes[:, 2] - own.boxes[:, 5] / 2 for own, _ in storeys(scene))
        hangs = any((heights > 2).any() for heights in bottoms)
        scenes.append(
            _SceneFacts(
                len(scene.xyz), footprint, scene.rgb is not None, hangs, scene.digest, aligned
            )
        )
    return scenes
