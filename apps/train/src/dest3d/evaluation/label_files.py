"""Scoring the label files that any method has predicted."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

import detheads
from dest3d.errors import UsageError
from dest3d.evaluation.scoring import Evaluation, Judged, pooled, scene_count
from dest3d.evaluation.splits import NO_VALIDATION
from detdata import Dataset, Entry, FileSettings, Labels, class_indices, open_dataset, read_labels
from detdata.geometry import hulls
from detdata.layouts import entry_placement
from detdata.pairing import json_files_under
from detdata.records import classes_of

_NO_BOXES = Labels(np.empty((0, 7)), (), np.empty(0))


def evaluate_predictions(
    predictions: str | Path,
    data: str | Path,
    *,
    min_score: float | None = None,
    files: FileSettings = FileSettings(),
    warn: Callable[[str], None] = logging.getLogger("dest3d").warning,
) -> Evaluation:
    """Score label files on the validation scans, as `evaluate` scores a detector.

    Args:
        predictions: a folder with `<stem>.json` for each scan, in the scan's own frame and units.
        data: a folder of labelled scans or of a benchmark.
        min_score: from which mistakes are counted. By default that with the best F1.
        files: what the data's files leave unsaid, such as their units.
        warn: is told whatever limits the meaning of the scores.
    """
    dataset = open_dataset(data, files)
    entries = dataset.val or dataset.train
    for note in dataset.notes if dataset.val else (*dataset.notes, NO_VALIDATION):
        warn(note)
    paths = _files_for(entries, Path(predictions), warn)
    found = [
        _read(path, entry, dataset, files, warn) if path else _NO_BOXES
        for entry, path in zip(entries, paths, strict=True)
    ]
    if not any(entry.names for entry in entries):
        raise UsageError(f"There is no true box to score in {dataset.description}. Give other data")

    classes = classes_of([*entries, *found])
    is_upright = not any(entry.is_rotated for entry in entries)
    judged = {
        entry.name: _judge(labels, entry, classes, is_upright)
        for entry, labels in zip(entries, found, strict=True)
    }
    protocol = f"{scene_count(len(entries))}; the boxes in {predictions}, as they are"
    if is_upright:
        protocol += "; any turned boxes scored by their upright bounds, as the labels are"
    return pooled(judged, classes, protocol, min_score)


def _files_for(
    entries: Sequence[Entry], folder: Path, warn: Callable[[str], None]
) -> list[Path | None]:
    """Each scan's file, at any depth. Of namesakes, it takes that in a folder named as its own."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Give the folder that holds the label files")
    by_stem = defaultdict(list)
    for path in json_files_under(folder):
        by_stem[path.stem.casefold()].append(path)

    taken: dict[Path, Entry] = {}
    paths: list[Path | None] = []
    for entry in entries:
        scan = Path(entry.source)
        namesakes = by_stem.get(scan.stem.casefold()) or by_stem.get(entry.name.casefold(), [])
        fitting = [path for path in namesakes if path.parent.name == scan.parent.name] or namesakes
        if len(fitting) > 1 or (fitting and taken.setdefault(fitting[0], entry) is not entry):
            raise UsageError(
                f"It is unclear whether {fitting[0]} belongs to {scan}. Where scans share a name, "
                f"put each one's predictions in a folder named as its own: {scan.parent.name}"
            )
        paths.append(fitting[0] if fitting else None)

    if not taken:
        raise UsageError(
            f"{folder} has no label file for any validation scan, such as "
            f"{Path(entries[0].source).stem}.json. Predict those scans into it"
        )
    for entry in (entry for entry, path in zip(entries, paths, strict=True) if path is None):
        warn(f"{folder} has no file for {entry.source}, so all its boxes count as missed")
    if spare := sum(map(len, by_stem.values())) - len(taken):
        warn(
            f"{spare} of the files in {folder} belong to no validation scan, and are not scored. "
            "Own scans are all scored if they are in a folder named val"
        )
    return paths


def _read(
    path: Path, entry: Entry, data: Dataset, files: FileSettings, warn: Callable[[str], None]
) -> Labels:
    """In the frame of the entry's boxes."""
    labels, placement = read_labels(path), entry_placement(entry, data, files)
    for key in "up", "units":
        stated, expected = getattr(labels, key), getattr(placement, key)
        if stated not in (None, expected):
            raise UsageError(
                f"{path} has {key} {stated}, but {entry.source} is read with {expected}. "
                f"Give --{key}, or correct the file"
            )
    if labels.scores is None and labels.names:
        warn(f"{path} has no scores, so each of its boxes counts with 1")
    scores = np.ones(len(labels.names)) if labels.scores is None else labels.scores
    return Labels(placement.boxes(labels.boxes), labels.names, scores)


def _judge(found: Labels, entry: Entry, classes: Sequence[str], is_upright: bool) -> Judged:
    # Survey coordinates would lose their millimetres in a kernel's float32.
    origin = np.pad(entry.boxes[0, :3], (0, 4)) if len(entry.boxes) else np.zeros(7)
    detections = detheads.Detections(
        torch.from_numpy((hulls(found.boxes) if is_upright else found.boxes) - origin),
        torch.from_numpy(class_indices(found.names, classes)),
        torch.from_numpy(found.scores),
    )
    boxes, labels = map(
        torch.from_numpy, (entry.boxes - origin, class_indices(entry.names, classes))
    )
    return Judged(
        detheads.judge_scene(detections, boxes, labels),
        detheads.diagnose_scene(detections, boxes, labels),
    )
