"""Folders of scans, each beside a label file of the same stem."""

import zlib
from functools import partial
from pathlib import Path

from detdata.files import DataError
from detdata.frames import Placement
from detdata.labels import read_labels
from detdata.records import Dataset, Entry, Labels, Scene, classes_of
from detdata.scans import read_scan, scans_in
from detdata.settings import Frame, Units, Up

_SPLIT_NAMES = ("train", "training"), ("val", "valid", "validation")
_VAL_SHARE = 0.2


def open_own(folder: Path, up: Up | None, units: Units | None, frame: Frame) -> Dataset | None:
    children = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
    splits = [next((children[n] for n in names if n in children), None) for names in _SPLIT_NAMES]
    if not any(splits):
        splits[0] = folder

    entries: list[list[Entry]] = [[], []]
    unlabelled = []
    for split, found in zip(splits, entries, strict=True):
        for scan, labels in pair_up(split) if split else []:
            if labels is None:
                unlabelled.append(scan)
            else:
                found.append(_entry(scan, labels, up, units, frame))
    train, val = entries
    if not train and not val:
        return None

    notes = [f"{scan} has no label file, and is left out" for scan in unlabelled]
    if splits[1] is None and len(train) > 1:
        train, val = _split(train)
        notes.append(f"{folder} has no val folder, so {len(val)} of its scans are held out")
    classes = classes_of(train or val)
    return Dataset(f"labelled scans in {folder}", classes, train, val, frame, notes=tuple(notes))


def pair_up(folder: Path) -> list[tuple[Path, Path | None]]:
    """Each scan of a folder, with its label file if it has one."""
    labels = {p.stem.casefold(): p for p in folder.iterdir() if p.suffix.lower() == ".json"}
    scans: dict[str, Path] = {}
    for scan in scans_in(folder):
        other = scans.setdefault(scan.stem.casefold(), scan)
        if other != scan:
            raise DataError(f"{other} and {scan} would share one label file. Rename or remove one")
    return [(scan, labels.get(stem)) for stem, scan in scans.items()]


def stated_placement(labels: Labels, source: Path, up: Up | None, units: Units | None) -> Placement:
    """The up axis and units that a label file or the user gives. They must not disagree."""
    for option, stated, given in (("up", labels.up, up), ("units", labels.units, units)):
        if stated and given and stated != given:
            raise DataError(
                f"{source} has {option} {stated}, but --{option} is {given}. Change one"
            )
    return Placement(labels.up or up or "z", labels.units or units or "m")


def _entry(scan: Path, source: Path, up: Up | None, units: Units | None, frame: Frame) -> Entry:
    labels = read_labels(source)
    placement = stated_placement(labels, source, up, units)
    load = partial(_load, scan, labels, placement, frame)
    return Entry(scan.stem, str(scan), placement.boxes(labels.boxes), labels.names, load)


def _load(path: Path, labels: Labels, placement: Placement, frame: Frame) -> Scene:
    scan = read_scan(path)
    return placement.into(frame, scan.xyz).scene(path.stem, scan, labels)


def _split(entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
    """By a hash of the names, so that training and a later evaluation agree."""
    shuffled = sorted(entries, key=lambda e: zlib.crc32(e.name.encode(errors="replace")))
    held = {entry.name for entry in shuffled[: max(1, round(_VAL_SHARE * len(entries)))]}
    return [e for e in entries if e.name not in held], [e for e in entries if e.name in held]
