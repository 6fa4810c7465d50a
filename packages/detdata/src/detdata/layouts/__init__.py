"""Recognising a data set by how its folder is laid out."""

from pathlib import Path

from detdata.files import DataError
from detdata.layouts.mmdet3d import open_mmdet3d
from detdata.layouts.own import open_own
from detdata.records import Dataset
from detdata.settings import Frame, Units, Up


def open_dataset(
    folder: str | Path, *, up: Up | None = None, units: Units | None = None, frame: Frame = "room"
) -> Dataset:
    """Read a data set's labels. Nothing is written to its folder.

    `up` and `units` describe own scans whose label files do not say, and `frame` is where those
    are moved. Benchmark data is never moved.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder. Give the folder that holds the data set")
    dataset = open_mmdet3d(folder) or open_own(folder, up, units, frame)
    if dataset is None or not (dataset.train or dataset.val):
        raise DataError(
            f"{folder} holds no labelled scan. Put each scan beside a label file of the same stem "
            "(train/room1.ply and train/room1.json), or give a ScanNet or SUN RGB-D folder"
        )
    return dataset
