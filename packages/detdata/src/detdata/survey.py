"""Reading a data set before training on it, to settle what the input settings leave to the data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np

from detdata.files import DataError
from detdata.orientation import spans, wall_yaw
from detdata.placing import require_plausible
from detdata.records import Dataset, Entry, Scene
from detdata.settings import FileSettings, InputSettings
from detdata.tiling import MAX_TILE, MIN_TILE, storeys

_FEW = 8
"""Scenes that stand for the rest, where looking at all would take too long."""
_MIXED_DROPOUT = 0.2
"""Where only some scans have colour, the model learns to do with it and without."""
_HANGING = 2.0
"""Metres above the floor."""


class SceneFacts(NamedTuple):
    points: int
    footprint: float
    """Metres: its longer side."""
    has_color: bool
    has_hanging_box: bool
    digest: str
    is_aligned: bool | None
    """Whether its walls follow the axes. None for all but the first few scenes."""


def survey(
    data: Dataset,
    inputs: InputSettings,
    files: FileSettings | None = None,
    is_generated: bool = False,
    track: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
) -> list[SceneFacts]:
    """Load all scenes, training ones first, and stop on any that cannot be trained on.

    Of a benchmark or of generated rooms, only a few are loaded.

    Args:
        files: what the user stated of the files. With it, an odd scale or up axis is refused.
        track: wraps the scenes, to show progress.
    """
    entries = [*data.train, *data.val]
    if data.benchmark and (lost := [e.source for e in entries if not Path(e.source).exists()]):
        raise DataError(f"{lost[0]} is in the index, but is missing. Copy the whole data set")
    if data.benchmark or is_generated:
        entries = entries[:: max(1, len(entries) // _FEW)]
    scenes = []
    for index, entry in enumerate(track(entries)):
        scene, is_early = entry.load(), index < _FEW
        if files is not None:
            require_plausible(scene, entry.source, data, files, with_up=is_early)
        if inputs.needs_color and scene.rgb is None:
            raise DataError(
                f"{entry.source} has no colour. Export it with colour, or give --inputs.color False"
            )
        is_aligned = (bool(data.benchmark) or wall_yaw(scene.xyz) == 0) if is_early else None
        scenes.append(_facts(scene, is_aligned))
    return scenes


def _facts(scene: Scene, is_aligned: bool | None) -> SceneFacts:
    bottoms = (own.boxes[:, 2] - own.boxes[:, 5] / 2 for own, _ in storeys(scene))
    return SceneFacts(
        points=len(scene.xyz),
        footprint=float(np.ptp(spans(scene.xyz), axis=0)[:2].max()),
        has_color=scene.rgb is not None,
        has_hanging_box=any((heights > _HANGING).any() for heights in bottoms),
        digest=scene.digest,
        is_aligned=is_aligned,
    )


def settled(
    inputs: InputSettings, data: Dataset, scenes: Sequence[SceneFacts], rotated: bool
) -> InputSettings:
    """The settings, with the data's frame and a value for each that was left to the data.

    Args:
        scenes: from `survey`.
        rotated: whether the model's boxes turn.
    """
    inputs = replace(inputs, frame=data.frame)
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
        largest = max([MIN_TILE, *(s.footprint for s in scenes if s.footprint < MAX_TILE)])
        inputs = replace(inputs, tile=MAX_TILE if data.benchmark else round(largest, 1))
    is_dense = not data.benchmark and median(s.points for s in scenes) > 2 * inputs.points
    if inputs.eval_points is None and is_dense:
        # With all points, a model would see a density that it never learnt.
        inputs = replace(inputs, eval_points=inputs.points)
    return inputs
