"""Labels that are given point by point. A box is the bounds of an instance."""

import re
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from detdata.files import DataError, reading
from detdata.labels.tools import checked
from detdata.records import Floats, Labels
from detdata.scans import read_columns, read_scan, scans_in
from detdata.scans.columns import CLASS_NAMES, INSTANCE_NAMES
from detdata.text import open_text

_S3DIS = ["ceiling", "floor", "wall", "beam", "column", "window", "door", "table", "chair"]
_S3DIS += ["sofa", "bookcase", "board", "clutter"]
_NO_OBJECTS = {"ceiling", "floor", "wall", "clutter"}
_THINNEST = 1e-3
"""Of its longest side: a flat instance still needs a volume."""


def has_instances(scan: Path) -> bool:
    """From its header or its list of arrays alone."""
    if scan.name == "coord.npy":
        return scan.with_name("instance.npy").exists()
    if scan.suffix.lower() == ".npz" and zipfile.is_zipfile(scan):
        with zipfile.ZipFile(scan) as archive:
            return any(Path(name).stem.lower() in INSTANCE_NAMES for name in archive.namelist())
    if scan.suffix.lower() in (".ply", ".pcd") and scan.is_file():
        with scan.open("rb") as file:
            header = file.read(4096).decode("latin-1").lower()
        fields = " ".join(re.findall(r"^(?:property|fields) (.*)", header, re.MULTILINE))
        return any(field.removeprefix("scalar_") in INSTANCE_NAMES for field in fields.split())
    return False


def read_instances(scan: Path) -> Labels:
    """From a scan's own fields. A point whose instance or class is negative has no label."""
    columns = read_columns(scan)
    fields = {name.removeprefix("scalar_"): values for name, values in columns.others.items()}
    with reading(scan, "labelled scan"):
        instances = next(fields[name] for name in INSTANCE_NAMES if name in fields).reshape(-1)
        key = next((name for name in CLASS_NAMES if name in fields), None)
        if key is None:
            raise DataError(f"{scan} has instances but no classes. Add a field named label")
        classes, names = fields[key].reshape(-1), _class_names(scan, key)
        known = np.flatnonzero((instances >= 0) & (classes >= 0) & np.isfinite(columns.xyz).all(1))
        # Some tools count instances anew in each class.
        keys = classes[known].astype(np.int64) << 32 | instances[known].astype(np.int64)
        order = np.argsort(keys)
        distinct, starts = np.unique(keys[order], return_index=True)
        if names and len(distinct) and distinct[-1] >> 32 >= len(names):
            raise DataError(f"{scan} has class {distinct[-1] >> 32}. Add its name to classes.txt")
        labels = [names[number] if names else str(number) for number in distinct >> 32]
        parts = np.split(columns.xyz[known[order]], starts[1:])
        return _bounded(zip(labels, parts, strict=False), scan)


def read_annotations(folder: Path) -> Labels:
    """S3DIS has a file of points for each object, such as chair_3.txt."""
    parts = ((path.stem.rpartition("_")[0], read_scan(path).xyz) for path in scans_in(folder))
    return _bounded(parts, folder)


def _class_names(scan: Path, key: str) -> Sequence[str]:
    """From the nearest classes.txt, a line for each number from 0. Else Pointcept's, or none."""
    from detdata.layouts.benchmarks import SCANNET_CLASSES

    for folder in scan.absolute().parents[:3]:
        if (folder / "classes.txt").is_file():
            with open_text(folder / "classes.txt") as lines:
                return [line.strip() for line in lines if line.strip()]
    if key == "segment20":
        return ["wall", "floor", *SCANNET_CLASSES]
    is_s3dis = scan.name == "coord.npy" and scan.absolute().parent.parent.name.startswith("Area_")
    return _S3DIS if is_s3dis else []


def _bounded(parts: Iterable[tuple[str, Floats]], path: Path) -> Labels:
    boxes, names = [], []
    for name, xyz in parts:
        low, high = xyz.min(0).astype(float), xyz.max(0).astype(float)
        if name.lower() not in _NO_OBJECTS and (high > low).any():
            size = np.maximum(high - low, _THINNEST * (high - low).max())
            boxes.append([*(low + high) / 2, *size, 0])
            names.append(name)
    return checked(boxes, names, path)
