"""People's own scans, each with a label file, in our folders or those of a labelling tool."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detdata.files import DataError, folders_under
from detdata.frames import Placement
from detdata.geometry import inside, shape_digest
from detdata.labels import label_file_for, read_labels
from detdata.placing import place
from detdata.records import Dataset, Entry, Labels, Scene, classes_of
from detdata.scans import declared_frame, read_scan, scans_in
from detdata.settings import FileSettings, Frame, ScanSettings, Units, Up
from detdata.text import open_text

_SPLIT_NAMES = ("train", "training"), ("val", "valid", "validation")
_VAL_SHARE = 0.2


class Labelled(NamedTuple):
    scan: Path
    labels: Labels
    placement: Placement


def open_own(folder: Path, settings: FileSettings, frame: Frame) -> Dataset | None:
    splits, notes = _find_splits(folder)
    pairs = {scan: label_file_for(scan) for split in splits for scan in split}
    notes += [
        f"{scan} has no label file, and is left out" for scan, file in pairs.items() if not file
    ]
    if guesses := [scan for scan, file in pairs.items() if file and _is_prediction(file)]:
        remedy = "Correct or accept it in dest3d review, or delete its checksum"
        if len(guesses) == sum(map(bool, pairs.values())):
            raise DataError(f"{pairs[guesses[0]]} is a prediction, as are all beside it. {remedy}")
        notes += [
            f"{pairs.pop(scan)} is a prediction, and is left out. {remedy}" for scan in guesses
        ]
    owners: dict[Path, Path] = {}
    for scan, file in pairs.items():
        if file and owners.setdefault(file, scan) != scan:
            raise DataError(f"{owners[file]} and {scan} share one label file. Rename or remove one")
    if not owners:
        return None

    labelled, note = _centred(
        [_pair(scan, file, settings) for file, scan in owners.items()], settings
    )
    stems = Counter(scan.stem for scan in pairs)
    entries = {}
    for one in labelled:
        name = (
            one.scan.stem if stems[one.scan.stem] == 1 else one.scan.relative_to(folder).as_posix()
        )
        boxes = one.placement.boxes(one.labels.boxes)
        entries[one.scan] = Entry(
            name, str(one.scan), boxes, one.labels.names, partial(_load, name, one, frame)
        )
    train, val = ([entries[scan] for scan in split if scan in entries] for split in splits)
    if not val and len(train) > 1:
        train, val = _held_out(train)
        notes.append(f"{folder} has no validation split, so {len(val)} of its scans are held out")
    classes = classes_of(train or val)
    return Dataset(f"labelled scans in {folder}", classes, train, val, frame, notes=(*notes, *note))


def _is_prediction(file: Path) -> bool:
    from detdata.labels.own import is_unedited_prediction

    return file.suffix.lower() == ".json" and is_unedited_prediction(file)


def labels_of(scan: Path, settings: ScanSettings, file: Path | None = None) -> Labelled | None:
    """One scan's labels, from the given file or from where its layout keeps them."""
    file = file or label_file_for(scan)
    return _centred([_pair(scan, file, settings)], settings)[0][0] if file else None


def stated_frame(
    file: Path, labels: Labels, settings: ScanSettings
) -> tuple[Up | None, Units | None]:
    """The up axis and units, by the labels or the settings, which must agree."""
    for option, stated, given in (
        ("up", labels.up, settings.up),
        ("units", labels.units, settings.units),
    ):
        if stated and given and stated != given:
            raise DataError(f"{file} has {option} {stated}, but --{option} is {given}. Change one")
    return labels.up or settings.up, labels.units or settings.units


def _pair(scan: Path, file: Path, settings: ScanSettings) -> Labelled:
    labels = read_labels(file)
    (up, units), declared = stated_frame(file, labels, settings), declared_frame(scan)
    return Labelled(scan, labels, Placement(up or declared[0] or "z", units or declared[1] or "m"))


def _centred(scans: list[Labelled], settings: ScanSettings) -> tuple[list[Labelled], list[str]]:
    """Settle, by the settings or the points, whether text labels give centres or bottoms."""
    unsure = [one for one in scans if not one.labels.z_is_centre]
    if not unsure:
        return scans, []
    choice, notes = settings.box_z, []
    if choice is None:
        probes = [(one, read_scan(one.scan).xyz) for one in unsure[:: max(1, len(unsure) // 8)]]
        center, bottom = (
            np.mean([_filled(f(one), xyz) for one, xyz in probes]) for f in (lambda x: x, _raised)
        )
        if abs(center - bottom) < 0.1:
            raise DataError(
                f"The labels of {unsure[0].scan} do not say whether z is a box's centre or its "
                "bottom, nor do the points show it. Give --box-z center or --box-z bottom"
            )
        choice = "center" if center > bottom else "bottom"
        notes.append(
            f"By the points, z in the text labels is a box's {choice}; --box-z overrides that"
        )
    return [
        _raised(s) if choice == "bottom" and not s.labels.z_is_centre else s for s in scans
    ], notes


def _raised(one: Labelled) -> Labelled:
    boxes = one.placement.boxes(one.labels.boxes)
    boxes[:, 2] += boxes[:, 5] / 2
    return one._replace(
        labels=replace(one.labels, boxes=one.placement.restore(boxes), z_is_centre=True)
    )


def _filled(one: Labelled, xyz: np.ndarray) -> float:
    """The mean share of a box's height that has points."""
    xyz = one.placement.move(xyz)
    heights = (
        (xyz[inside(xyz, b), 2] - b[2]) / b[5] for b in one.placement.boxes(one.labels.boxes)
    )
    return float(
        np.mean([np.count_nonzero(np.histogram(h, 8, (-0.5, 0.5))[0]) / 8 for h in heights])
    )


def _find_splits(folder: Path) -> tuple[list[list[Path]], list[str]]:
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    if "3dod" in children:
        return _find_splits(children["3dod"])
    named = [next((children[n] for n in names if n in children), None) for names in _SPLIT_NAMES]
    if any(named):
        seen: set[Path] = set()
        found = [list(_scans_under(split, seen)) if split else [] for split in named]
        others = filter(label_file_for, _scans_under(folder, seen))
        return found, [f"{scan} is in neither split, and is left out" for scan in others]
    scans = list(_scans_under(folder, set()))
    lists = [
        children.get("imagesets", folder / "ImageSets") / f"{names[0]}.txt"
        for names in _SPLIT_NAMES
    ]
    if not lists[0].exists():
        return [scans, []], []
    by_stem = {scan.stem: scan for scan in scans}
    splits: list[list[Path]] = [[], []]
    for file, split in zip(lists, splits, strict=True):
        if file.exists():
            with open_text(file) as lines:
                for stem in filter(None, map(str.strip, lines)):
                    if stem not in by_stem:
                        raise DataError(f"{file} lists {stem}, which has no scan. Remove the line")
                    split.append(by_stem[stem])
    return splits, []


def _scans_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The scans of every folder, at any depth, in which one has labels."""
    for parent in folders_under(folder, seen):
        if any(map(label_file_for, own := scans_in(parent))):
            yield from own


def _load(name: str, one: Labelled, frame: Frame) -> Scene:
    scan = read_scan(one.scan)
    scene, _ = place(name, scan, one.placement, frame, one.labels)
    return replace(scene, digest=shape_digest(scan.xyz))


def _held_out(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """By a hash of the names, so that training and a later evaluation agree."""
    shuffled = sorted(entries, key=lambda e: zlib.crc32(e.name.encode(errors="replace")))
    held = {entry.name for entry in shuffled[: max(1, round(_VAL_SHARE * len(entries)))]}
    return [e for e in entries if e.name not in held], [e for e in entries if e.name in held]
