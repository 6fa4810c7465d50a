"""Starting from a label file: its scan, and the frame that the two of them state."""

import os
from pathlib import Path
from typing import NamedTuple

from detdata.files import DataError, folders_under
from detdata.frames import Placement
from detdata.labels import label_file_for, read_labels
from detdata.layouts.own import labels_of, stated_frame
from detdata.records import Labels
from detdata.scans import scans_in
from detdata.settings import ScanSettings

_SCAN_FOLDERS = "points", "pointclouds", "lidar", "pointcloud"
_NOT_SCANS = {"labels", "label", "ann", "annotations", "imagesets", "calib"}
"""Folders in which labelling tools keep text files."""


class Paired(NamedTuple):
    scan: Path | None
    labels: Labels
    placement: Placement
    """Only the up axis and the units."""


def read_with_scan(file: Path, settings: ScanSettings) -> Paired:
    """What the file leaves unsaid is taken from the settings, and from its scan if it has one."""
    if (scan := scan_for(file)) and (labelled := labels_of(scan, settings, file)):
        return Paired(*labelled)
    labels = read_labels(file)
    if not labels.z_is_centre:
        raise DataError(f"{file} can be read only with its scan. Put the two in one folder")
    up, units = stated_frame(file, labels, settings)
    return Paired(None, labels, Placement(up or "z", units or "m"))


def scan_for(file: Path) -> Path | None:
    """The scan whose label file this is, beside it or where the labelling tools keep it."""
    file = Path(os.path.normpath(file.absolute()))
    if not file.exists():
        return None
    beside = (path for path in file.parent.parent.iterdir() if path.name.lower() in _SCAN_FOLDERS)
    scans = (
        scan for folder in (file.parent, *beside) if folder.is_dir() for scan in scans_in(folder)
    )
    stem = file.name.casefold()
    for scan in scans:
        is_namesake = stem.startswith(scan.stem.casefold().removesuffix("_mesh"))
        if is_namesake and label_file_for(scan) == file:
            return scan
    return None


def is_label_file(path: Path) -> bool:
    """A text file may be a scan too. It is taken for labels only if it has a scan."""
    if path.suffix.lower() == ".txt":
        return (scan := scan_for(path)) is not None and not scan.samefile(path)
    return path.suffix.lower() == ".json"


def label_files_under(folder: Path) -> list[Path]:
    """Those of the scans at any depth or else, as in a folder of predictions, all JSON files."""
    of_scans = [file for file in map(label_file_for, scans_under(folder)) if file]
    return of_scans or json_files_under(folder)


def json_files_under(folder: Path) -> list[Path]:
    return [
        path
        for parent in folders_under(folder)
        for path in sorted(parent.iterdir())
        if path.suffix.lower() == ".json" and not path.name.startswith(".")
    ]


def scans_under(folder: Path) -> list[Path]:
    """At any depth, without the outlines that `predict --ply` writes."""
    return [
        scan
        for parent in folders_under(folder)
        if parent == folder or parent.name.lower() not in _NOT_SCANS
        for scan in scans_in(parent)
        if not scan.name.endswith(".boxes.ply")
    ]
