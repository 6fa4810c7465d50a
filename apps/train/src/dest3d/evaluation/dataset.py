"""Scoring a detector on a folder or a data set."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from dest3d.errors import UsageError
from dest3d.evaluation.scoring import Evaluation, score_entries
from dest3d.evaluation.splits import scored_entries, shortfalls, unseen_entries
from dest3d.model.detector import Detector
from detdata import Dataset, Entry, FileSettings, open_dataset
from detdata.placing import as_room, require_plausible


def evaluate(
    detector: Detector,
    data: str | Path | Dataset,
    *,
    seed: int = 0,
    tta: bool = False,
    min_score: float | None = None,
    files: FileSettings = FileSettings(),
    warn: Callable[[str], None] = logging.getLogger("dest3d").warning,
    track: Callable[[Sequence[Entry]], Iterable[Entry]] = iter,
) -> Evaluation:
    """Score a detector on the validation scans, without those that it was trained on.

    Args:
        data: a folder of labelled scans or of a benchmark, or a data set.
        seed: of the draw of each scan's points.
        tta: pool the boxes of each scan's four mirror images.
        min_score: from which mistakes are counted. By default that with the best F1.
        files: what a folder's files leave unsaid, such as their units.
        warn: is told whatever limits the meaning of the scores.
        track: wraps the scenes, to show progress.
    """
    model = detector.card.settings
    dataset = data if isinstance(data, Dataset) else open_dataset(data, files, model.inputs.frame)
    entries, on_split = scored_entries(dataset, model)
    if not entries:
        raise UsageError(f"There is no scene to score in {dataset.description}. Give other data")
    if not isinstance(data, Dataset):
        require_plausible(entries[0].load(), entries[0].source, dataset, files)
    if (dataset.frame, model.inputs.frame) == ("camera", "room"):
        entries = [replace(entry, load=partial(as_room, entry)) for entry in entries]
    entries, on_seen = unseen_entries(entries, detector.card)
    for note in [*dataset.notes, *on_split, *shortfalls(dataset, model, training=False), *on_seen]:
        warn(note)

    result = score_entries(detector, entries, seed=seed, tta=tta, min_score=min_score, track=track)
    if not result.classes:
        raise UsageError(
            f"There is no box of the model's classes ({', '.join(detector.classes)}) in "
            f"{dataset.description}. Give data that uses these names"
        )
    return result
