"""ScanNet and SUN RGB-D as VoteNet's scripts prepare them, also for GroupFree, 3DETR and V-DETR."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from detdata.files import reading
from detdata.geometry import wrap
from detdata.layouts import benchmarks
from detdata.layouts.scannet_splits import split_scannet
from detdata.records import Dataset, Entry, Floats, Scan, Scene
from detdata.scans import read_scan
from detdata.scans.columns import scan_from_array
from detdata.settings import FileSettings

Boxes = tuple[Floats, tuple[str, ...]]


def open_scannet(folder: Path) -> Dataset | None:
    for place in (folder, folder / "scannet_train_detection_data"):
        if entries := list(filter(None, map(scannet_entry, sorted(place.glob("*_vert.npy"))))):
            return benchmarks.scannet("VoteNet's layout", *split_scannet(entries))
    return None


def scannet_entry(path: Path) -> Entry | None:
    if not (path.match("scene*_vert.npy") and _sibling(path, "bbox").exists()):
        return None
    return _entry(path.name.removesuffix("_vert.npy"), path, _scannet_boxes(path), _with_masks)


def open_sunrgbd(folder: Path, settings: FileSettings) -> Dataset | None:
    """The 50,000-point files if there are any, or else the MATLAB export behind them."""
    versions = [settings.label_version] if settings.label_version else ["v1", "v2"]
    for version in versions:
        places = [
            folder / f"sunrgbd_pc_bbox_votes_50k_{version}_{split}" for split in ("train", "val")
        ]
        if any(place.is_dir() for place in places):
            files = (sorted(place.glob("*_pc.npz")) for place in places)
            train, val = (
                [_entry(f.name.removesuffix("_pc.npz"), f, _sunrgbd_boxes(f), _plain) for f in fs]
                for fs in files
            )
            return benchmarks.sunrgbd("VoteNet's layout", train, val, version)
    export = folder if folder.name == "sunrgbd_trainval" else folder / "sunrgbd_trainval"
    for version in versions:
        labels = export / ("label_v1" if version == "v1" else "label")
        if labels.is_dir() and (export / "depth").is_dir():
            train, val = (
                _exported(export / f"{split}_data_idx.txt", labels) for split in ("train", "val")
            )
            return benchmarks.sunrgbd("the MATLAB export", train, val, version)
    return None


def exported_boxes(path: Path) -> Boxes:
    """A label file of the MATLAB export."""
    with reading(path, "SUN RGB-D label file", may_be_empty=True):
        rows = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        return benchmarks.sunrgbd_boxes(
            [row[0] for row in rows], np.array([row[5:13] for row in rows], float)
        )


def _exported(index: Path, labels: Path) -> list[Entry]:
    with reading(index, "list of frames"):
        names = [f"{int(word):06}" for word in index.read_text("utf-8-sig").split()]
    depth = index.parent / "depth"
    return [
        _entry(n, depth / f"{n}.mat", exported_boxes(labels / f"{n}.txt"), _from_matlab)
        for n in names
    ]


def _entry(name: str, path: Path, boxes: Boxes, load: Callable[[str, Path, Boxes], Scene]) -> Entry:
    return Entry(name, str(path), *boxes, partial(load, name, path, boxes))


def _sibling(path: Path, kind: str) -> Path:
    return path.with_name(f"{path.name.rpartition('_')[0]}_{kind}.npy")


def _scannet_boxes(path: Path) -> Boxes:
    with reading(_sibling(path, "bbox"), "file of boxes"):
        rows = np.load(_sibling(path, "bbox")).reshape(-1, 7)
        return np.pad(rows[:, :6], ((0, 0), (0, 1))), tuple(
            benchmarks.SCANNET_NYU40[int(i)] for i in rows[:, 6]
        )


def _sunrgbd_boxes(path: Path) -> Boxes:
    """These have half sizes, and a clockwise heading."""
    with reading(_sibling(path, "bbox"), "file of boxes"):
        rows = np.load(_sibling(path, "bbox")).reshape(-1, 8)
        boxes = np.column_stack([rows[:, :3], 2 * rows[:, 3:6], wrap(-rows[:, 6])])
        return boxes, tuple(benchmarks.SUNRGBD_CLASSES[int(i)] for i in rows[:, 7])


def _scene(name: str, scan: Scan, boxes: Boxes) -> Scene:
    xyz, table = scan.xyz.astype(np.float32), boxes[0].astype(np.float32)
    return Scene(name, xyz, scan.rgb, table, boxes[1], is_room=True)


def _plain(name: str, path: Path, boxes: Boxes) -> Scene:
    return _scene(name, read_scan(path), boxes)


def _from_matlab(name: str, path: Path, boxes: Boxes) -> Scene:
    from scipy.io import loadmat

    with reading(path, "MATLAB file"):
        return _scene(name, scan_from_array(loadmat(path)["instance"], str(path)), boxes)


def _with_masks(name: str, path: Path, boxes: Boxes) -> Scene:
    scene, masks = (
        _plain(name, path, boxes),
        [_sibling(path, f"{kind}_label") for kind in ("ins", "sem")],
    )
    if not all(mask.exists() for mask in masks):
        return scene
    with reading(masks[0], "mask"):
        return benchmarks.with_owners(scene, *map(np.load, masks))
