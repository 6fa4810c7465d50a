"""What a label file holds, and what looks wrong with it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detdata.checks import check_dataset
from detdata.labels.own import is_unedited_prediction
from detdata.overlap import class_iou
from detdata.pairing import read_with_scan
from detdata.placing import place
from detdata.records import Dataset, Entry, Labels, Scene, class_indices
from detdata.scans import read_scan
from detdata.settings import ScanSettings, Units, Up

_SAME_BOX = 0.8
"""IoU."""
_LONGEST = 15.0
_SMALLEST = 0.05
"""This and the above: metres along the longest side of an object in a room."""


class LabelClass(NamedTuple):
    boxes: int
    mean_size: list[float]
    """Metres."""


class LabelReport(NamedTuple):
    boxes: int
    units: Units
    up: Up
    scan: str | None
    """The scan that it labels, if one was found. Its points were then used to check the boxes."""
    classes: dict[str, LabelClass]
    warnings: list[str]


def check_labels(path: str | Path, settings: ScanSettings = ScanSettings()) -> LabelReport:
    path = Path(path)
    scan, labels, placement = read_with_scan(path, settings)
    upright = Labels(placement.boxes(labels.boxes), labels.names, labels.scores)

    warnings = [f"{path} {doubt}" for doubt in _doubts(upright)]
    if path.suffix.lower() == ".json" and is_unedited_prediction(path):
        warnings.append(
            f"{path} is a prediction, which training leaves out. Accept it in dest3d review"
        )
    if scan and labels.names:

        def load() -> Scene:
            return place(scan.name, read_scan(scan), placement, "room", labels)[0]

        entry = Entry(scan.name, str(path), upright.boxes, labels.names, load)
        report = check_dataset(Dataset("", (), [entry], []))
        warnings += report.warnings + report.errors

    indices = class_indices(labels.names, labels.names)
    classes = {
        labels.names[index]: LabelClass(
            int((indices == index).sum()),
            upright.boxes[indices == index, 3:6].mean(0).round(3).tolist(),
        )
        for index in sorted(set(indices), key=lambda index: labels.names[index])
    }
    name = None if scan is None else str(scan)
    return LabelReport(len(indices), placement.units, placement.up, name, classes, warnings)


def _doubts(labels: Labels) -> Iterator[str]:
    """Those that need no points. The boxes are in metres, with z up."""
    if not labels.names:
        yield "has no box"
        return

    def listed(rows: np.ndarray) -> str:
        return ", ".join(f"{row + 1} ({labels.names[row]})" for row in np.flatnonzero(rows))

    longest = labels.boxes[:, 3:6].max(1)
    if not _SMALLEST < (usual := np.median(longest)) < _LONGEST / 3:
        yield f'has boxes of about {usual:.3g} m. If that is wrong, state its "units", such as "mm"'
    elif (longest > _LONGEST).any():
        yield f"has boxes over {_LONGEST:.0f} m long: {listed(longest > _LONGEST)}"
    if (is_wide := np.abs(labels.boxes[:, 6]) > 2 * math.pi + 1e-3).any():
        yield f"has yaws of over a full turn, which may be in degrees: {listed(is_wide)}"
    if labels.scores is not None and (is_odd := (labels.scores < 0) | (labels.scores > 1)).any():
        yield f"has scores outside 0 to 1: {listed(is_odd)}"
    for first, second in np.argwhere(np.triu(class_iou(labels, labels), 1) > _SAME_BOX):
        yield f"has the same {labels.names[first]} twice: boxes {first + 1} and {second + 1}"
    spellings = defaultdict(set)
    for name, index in zip(labels.names, class_indices(labels.names, labels.names), strict=True):
        letters = "".join(filter(str.isalnum, name.casefold())).removesuffix("s")
        spellings[letters or name].add(labels.names[index])
    for names in spellings.values():
        if len(names) > 1:
            yield f"has {' and '.join(map(repr, sorted(names)))}, which count as different classes"
