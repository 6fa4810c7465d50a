"""Recognising a data set by how its folder is laid out."""

from dataclasses import replace
from pathlib import Path

from detdata.files import DataError
from detdata.frames import Placement
from detdata.layouts import prepared, votenet
from detdata.layouts.mmdet3d import indexed_scan, open_mmdet3d
from detdata.layouts.own import labels_of, open_own
from detdata.layouts.relabelling import relabelled
from detdata.records import Dataset, Entry, Scene
from detdata.settings import FileSettings, Frame


def open_dataset(
    folder: str | Path, settings: FileSettings = FileSettings(), frame: Frame = "room"
) -> Dataset:
    """Read a data set's labels. Nothing is written to its folder.

    Own scans are moved into `frame` as they are loaded. Benchmark data is never moved.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the folder that holds the data set")
    dataset = (
        prepared.open_prepared(folder, settings)
        or open_mmdet3d(folder, settings)
        or votenet.open_scannet(folder)
        or votenet.open_sunrgbd(folder, settings)
    )
    if not dataset and (
        (folder / "SUNRGBD").is_dir() or any(folder.glob("scans/scene*/*.aggregation.json"))
    ):
        raise DataError(f"{folder} is a raw release. First run: dest3d prepare {folder} --out DIR")
    dataset = dataset or open_own(folder, settings, frame)
    if dataset is None or not (dataset.train or dataset.val):
        raise DataError(
            f"{folder} holds no labelled scan. Put each scan beside a label file of the same stem "
            "(train/room1.ply and train/room1.json), or give a ScanNet or SUN RGB-D folder"
        )
    return relabelled(dataset, settings)


def entry_placement(entry: Entry, data: Dataset, settings: FileSettings) -> Placement:
    """From the frame and units of an entry's scan file to those of its `boxes`."""
    scan = Path(entry.source).absolute()
    if indexed := indexed_scan(scan):
        return indexed.alignment
    labelled = None if data.benchmark else labels_of(scan, replace(settings, box_z="center"))
    return labelled.placement if labelled else Placement()


def scannet_scene(path: Path) -> tuple[Scene, Placement] | None:
    """For a file of a prepared ScanNet: its scene as training has it, and how it got there."""
    path = path.absolute()
    if indexed := indexed_scan(path):
        return indexed.load(), indexed.alignment
    entry = votenet.scannet_entry(path) or prepared.scannet_entry(path)
    return (entry.load(), Placement()) if entry else None
