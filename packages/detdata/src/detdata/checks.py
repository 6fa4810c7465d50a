"""What a scan or a data set holds, and what looks wrong with it."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detdata.files import DataError
from detdata.frames import thinned
from detdata.geometry import inside, shape_digest
from detdata.orientation import spans
from detdata.placing import frame_doubt, place_unlabelled
from detdata.records import Dataset, Entry, Floats, Scene, class_indices, classes_of
from detdata.scans import read_scan
from detdata.settings import FileSettings

_FEW_POINTS = 5
_SMALL_OBJECT = 0.15
"""Metres. The presets' radii and voxels suit furniture."""


class ScanReport(NamedTuple):
    """Lengths are in the file's own units."""

    points: int
    dropped: int
    color: bool
    min: list[float]
    max: list[float]
    warnings: list[str]
    placing: list[str]
    """What is done to it before a network sees it."""


class ClassReport(NamedTuple):
    train: int
    val: int
    median_points: int
    mean_size: list[float]


class DatasetReport(NamedTuple):
    """Lengths are in metres."""

    description: str
    train: int
    val: int
    rotated: bool
    points: list[int]
    """The least, the median and the most in a scan."""
    extent: list[list[float]]
    """Likewise, along x, y and z."""
    classes: dict[str, ClassReport]
    warnings: list[str]
    errors: list[str]
    """Files that cannot be read."""
    placing: list[str]
    """What is done to the scans before a network sees them."""


def check_scan(path: Path, settings: FileSettings = FileSettings()) -> ScanReport:
    """What a scan's file holds, what placing would do to it, and what looks wrong."""
    scan = read_scan(path)
    try:
        scene, _ = place_unlabelled(str(path), scan, "room", settings.up, settings.units)
        warnings, notes = [], [f"{path} {note}" for note in scene.notes]
    except DataError as doubt:
        warnings, notes = [str(doubt)], []
    low, high = ([float(f(column)) for column in scan.xyz.T] for f in (np.min, np.max))
    return ScanReport(len(scan.xyz), scan.dropped, scan.rgb is not None, low, high, warnings, notes)


def check_dataset(
    data: Dataset, track: Callable[[list[Entry]], Iterable[Entry]] = iter
) -> DatasetReport:
    """Load every scene. `track` may wrap the list of them in a progress bar."""
    warnings, errors, placing = list(data.notes), [], []
    points, extents, colourless = [], [], []
    names: list[str] = []
    held: list[int] = []
    seen: dict[str, tuple[str, bool]] = {}
    for index, entry in enumerate(track([*data.train, *data.val])):
        try:
            scene = entry.load()
        except DataError as error:
            errors.append(str(error))
            continue
        counts = [_count(scene.xyz, box) for box in scene.boxes]
        warnings += [f"{entry.source} {doubt}" for doubt in _doubts(scene, counts, data)]
        placing += [f"{entry.source} {note}" for note in scene.notes]
        names, held = names + list(scene.names), held + counts
        points.append(len(scene.xyz))
        extents.append(np.ptp(spans(scene.xyz), axis=0))
        if scene.rgb is None:
            colourless.append(entry.source)
        is_val = index >= len(data.train)
        twin, twin_is_val = seen.setdefault(
            scene.digest or shape_digest(scene.xyz), (entry.source, is_val)
        )
        if (twin, twin_is_val) != (entry.source, is_val):
            where = "so it is in both splits" if is_val != twin_is_val else "so it counts twice"
            warnings.append(f"{entry.source} has the same points as {twin}, {where}")
    if 0 < len(colourless) < len(points):
        warnings += [f"{source} has no colour, unlike other scans" for source in colourless]

    classes = _classes(data, names, held)
    for name, row in classes.items():
        if row.train == 0 and data.train:
            first = next(e.source for e in data.val if (class_indices(e.names, [name]) == 0).any())
            warnings.append(f"{first} has the class {name!r}, which occurs only in validation")
        if max(row.mean_size) < _SMALL_OBJECT:
            warnings.append(
                f"A {name!r} is about {100 * max(row.mean_size):.0f} cm, and the presets suit "
                "furniture. Check --units, or lower --backbone.voxel"
            )
    shares = [0, 50, 100]
    return DatasetReport(
        data.description,
        len(data.train),
        len(data.val),
        data.rotated,
        np.percentile(points or [0], shares).astype(int).tolist(),
        np.percentile(extents or [np.zeros(3)], shares, axis=0).round(2).tolist(),
        classes,
        warnings,
        errors,
        placing,
    )


def _classes(data: Dataset, names: list[str], held: list[int]) -> dict[str, ClassReport]:
    entries = [*data.train, *data.val]
    classes = classes_of(entries)
    labels = class_indices((name for entry in entries for name in entry.names), classes)
    sizes = np.concatenate([entry.boxes[:, 3:6] for entry in entries])
    in_train = np.arange(len(labels)) < sum(len(entry.names) for entry in data.train)
    loaded, counts = class_indices(names, classes), np.array(held, int)
    return {
        name: ClassReport(
            int((in_train & (labels == c)).sum()),
            int((~in_train & (labels == c)).sum()),
            int(np.median(counts[loaded == c])) if (loaded == c).any() else 0,
            sizes[labels == c].astype(float).mean(0).round(3).tolist(),
        )
        for c, name in enumerate(classes)
    }


def _doubts(scene: Scene, counts: list[int], data: Dataset) -> Iterator[str]:
    is_own_room = data.frame == "room" and not data.benchmark
    if doubt := frame_doubt(scene, up=is_own_room, is_room=is_own_room):
        yield doubt
    if not len(scene.boxes) and not data.benchmark:
        yield "has no box"
    empty = [f"{i + 1} ({scene.names[i]})" for i, count in enumerate(counts) if count < _FEW_POINTS]
    if empty:
        yield f"has empty boxes, with under {_FEW_POINTS} points: {', '.join(empty)}"
    if not data.benchmark and (doubt := _yaw_doubt(scene)):
        yield doubt


def _yaw_doubt(scene: Scene) -> str | None:
    """Try other readings of the angles. Without the floor, the right one holds the most points."""
    turned = scene.boxes[np.abs(np.sin(2 * scene.boxes[:, 6])) > 0.05].astype(np.float64)
    if not len(turned):
        return None
    xyz = thinned(scene.xyz, 50_000)
    upper = turned * [1, 1, 1, 1, 1, 0.9, 1] + np.outer(turned[:, 5], [0, 0, 0.05, 0, 0, 0, 0])
    yaws = turned[:, 6]
    readings = {
        "": yaws,
        "fits its points better with the yaw's sign reversed. Yaw must be counter-clockwise": -yaws,
        "fits its points better if the yaw is in degrees. It must be in radians": np.radians(yaws),
    }
    counts = np.array(
        [
            [_count(xyz, np.append(b[:6], y)) for b, y in zip(upper, r, strict=True)]
            for r in readings.values()
        ]
    )
    fit = (counts / counts.max(0).clip(min=1)).mean(1)
    return list(readings)[fit.argmax()] if fit.max() > 1.1 * fit[0] else None


def _count(xyz: Floats, box: Floats) -> int:
    near = np.abs(xyz[:, 0] - box[0]) <= np.hypot(box[3], box[4]) / 2 + 1e-5
    return int(np.count_nonzero(inside(xyz[near], box)))
