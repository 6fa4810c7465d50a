"""What `prepare` writes: a manifest, and an NPZ file for each scene under train/ and val/."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from detdata.files import (
    DataError,
    reading,
    replacing,
    require_format,
    require_modest_archive,
    write_text,
)
from detdata.layouts import benchmarks
from detdata.layouts.scannet_splits import split_scannet
from detdata.records import Dataset, Entry, Floats, Scene
from detdata.settings import FileSettings

FORMAT_VERSION = 1
MANIFEST = "prepared.json"


def write_manifest(folder: Path, benchmark: str, label_version: str, complete: bool) -> None:
    fields = {
        "format": FORMAT_VERSION,
        "benchmark": benchmark,
        "labels": label_version,
        "complete": complete,
    }
    write_text(folder / MANIFEST, json.dumps(fields) + "\n")


def read_manifest(folder: Path) -> tuple[str, str, bool]:
    path = folder / MANIFEST
    with reading(path, "manifest"):
        fields = json.loads(path.read_bytes())
        require_format(path, fields["format"], FORMAT_VERSION, "detdata")
        return fields["benchmark"], fields["labels"], fields["complete"]


def write_scene(path: Path, scene: Scene) -> None:
    assert scene.rgb is not None
    arrays = {
        "xyz": scene.xyz,
        "rgb": np.rint(scene.rgb * 255).astype(np.uint8),
        "boxes": scene.boxes,
    }
    arrays |= {"names": np.array(scene.names, str)}
    arrays |= {} if scene.owners is None else {"owners": scene.owners.astype(np.int16)}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def open_prepared(folder: Path, settings: FileSettings) -> Dataset | None:
    if not (folder / MANIFEST).exists():
        return None
    benchmark, version, complete = read_manifest(folder)
    train, val = (
        [_entry(path) for path in sorted(folder.glob(f"{split}/[!.]*.npz"))]
        for split in ("train", "val")
    )
    notes = () if complete else (f"{folder} is not fully prepared. Run 'dest3d prepare' again",)
    if benchmark == "scannet":
        return benchmarks.scannet("our prepared form", *split_scannet(train + val), notes)
    if settings.label_version not in (None, version):
        raise DataError(
            f"{folder} has {version} labels. Prepare it again with "
            f"--label-version {settings.label_version}"
        )
    return benchmarks.sunrgbd("our prepared form", train, val, version, notes)


def scannet_entry(path: Path) -> Entry | None:
    return (
        _entry(path)
        if path.match("scene*.npz") and (path.parent.parent / MANIFEST).exists()
        else None
    )


def _entry(path: Path) -> Entry:
    with reading(path, "prepared scene"), np.load(path) as arrays:
        require_modest_archive(path)
        boxes, names = arrays["boxes"], tuple(arrays["names"].tolist())
    return Entry(path.stem, str(path), boxes, names, partial(_load, path, boxes, names))


def _load(path: Path, boxes: Floats, names: tuple[str, ...]) -> Scene:
    with reading(path, "prepared scene"), np.load(path) as arrays:
        owners = arrays["owners"].astype(np.int64) if "owners" in arrays else None
        return Scene(
            path.stem,
            arrays["xyz"],
            arrays["rgb"] / np.float32(255),
            boxes,
            names,
            owners,
            is_room=True,
        )
