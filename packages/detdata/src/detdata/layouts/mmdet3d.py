"""ScanNet and SUN RGB-D as MMDetection3D prepares them, before and after its version 1.1."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from detdata.files import DataError, reading
from detdata.frames import Placement
from detdata.layouts import benchmarks
from detdata.layouts.benchmarks import SCANNET_CLASSES, SUNRGBD_CLASSES, with_owners
from detdata.layouts.pickles import load_plain_pickle
from detdata.layouts.votenet import exported_boxes
from detdata.records import Dataset, Entry, Floats, Scan, Scene
from detdata.scans.arrays import read_raw
from detdata.scans.columns import to_scan
from detdata.settings import FileSettings

_CLASSES = {"scannet": SCANNET_CLASSES, "sunrgbd": SUNRGBD_CLASSES}


@dataclass(frozen=True)
class IndexedScan:
    """One scene of an index. The points are stored unaligned, and the boxes aligned."""

    path: Path
    width: int
    alignment: Placement
    boxes: Floats
    names: tuple[str, ...]
    yaw_is_known: bool = True

    def read(self) -> Scan:
        with reading(self.path, "file of points"):
            return to_scan(read_raw(self.path, self.width), str(self.path))

    def load(self) -> Scene:
        scan, boxes = self.read(), self.boxes.astype(np.float32)
        xyz = self.alignment.points(scan.xyz)
        scene = Scene(self.path.stem, xyz, scan.rgb, boxes, self.names, is_room=True)
        root = self.path.parent.parent
        masks = [root / f"{kind}_mask" / self.path.name for kind in ("instance", "semantic")]
        if not all(mask.exists() for mask in masks):
            return scene
        with reading(masks[0], "mask"):
            return with_owners(scene, *(np.fromfile(mask, "<i8") for mask in masks))


def open_mmdet3d(folder: Path, settings: FileSettings) -> Dataset | None:
    for benchmark in _CLASSES:
        indexes = [folder / f"{benchmark}_infos_{split}.pkl" for split in ("train", "val")]
        if any(index.exists() for index in indexes):
            train, val = (
                [
                    Entry(s.path.stem, str(s.path), s.boxes, s.names, s.load)
                    for s in _signed(index, settings)
                ]
                for index in indexes
            )
            if benchmark == "scannet":
                return benchmarks.scannet("MMDetection3D's layout", train, val)
            return benchmarks.sunrgbd(
                "MMDetection3D's layout", train, val, settings.label_version or "v2"
            )
    return None


def _signed(index: Path, settings: FileSettings) -> list[IndexedScan]:
    """Old SUN RGB-D indexes have clockwise yaw, and nothing in them says so."""
    scans, clockwise = _scans(index), settings.clockwise
    unsure = [scan for scan in scans if not scan.yaw_is_known]
    if unsure and clockwise is None:
        votes = []
        for scan in unsure[:50]:
            path = scan.path.parent.parent / "sunrgbd_trainval" / "label" / f"{scan.path.stem}.txt"
            truth = exported_boxes(path)[0] if path.exists() else scan.boxes[:0]
            if truth.shape == scan.boxes.shape:
                votes.append((np.sin(truth[:, 6]) * np.sin(scan.boxes[:, 6])).sum())
        if abs(sum(votes)) < 0.01:
            raise DataError(
                f"{index} does not say which way its yaw turns. Give --clockwise True if "
                "MMDetection3D before 1.0.0rc0 wrote it, and --clockwise False if a later one did"
            )
        clockwise = sum(votes) < 0
    flip = [1, 1, 1, 1, 1, 1, -1 if clockwise else 1]
    return [s if s.yaw_is_known else replace(s, boxes=s.boxes * flip) for s in scans]


def indexed_scan(path: Path) -> IndexedScan | None:
    """What the index says of a `points/*.bin` file, if that is part of ScanNet."""
    if path.suffix != ".bin" or path.parent.name != "points":
        return None
    indexes = sorted(path.parent.parent.glob("scannet_infos_*.pkl"))
    return next((s for index in indexes for s in _scans(index) if s.path.name == path.name), None)


def _scans(index: Path) -> list[IndexedScan]:
    return _read_index(index, index.stat().st_mtime_ns) if index.exists() else []


@lru_cache(maxsize=4)
def _read_index(index: Path, modified: int) -> list[IndexedScan]:
    content, classes = load_plain_pickle(index), _CLASSES[index.name.partition("_")[0]]
    roots = [folder for folder in index.absolute().parents[:2] if (folder / "points").is_dir()]
    if not roots:
        raise DataError(f"{index} has no folder 'points' beside it. Copy the whole data set")
    with reading(index, "MMDetection3D index"):
        if isinstance(content, list):
            return [_from_list(scene, roots[0], classes) for scene in content]
        categories = content["metainfo"].get("categories", {})
        names = {label: name for name, label in categories.items()} or dict(enumerate(classes))
        return [_from_dictionary(scene, roots[0], names) for scene in content["data_list"]]


def _from_list(scene: dict[str, Any], root: Path, classes: tuple[str, ...]) -> IndexedScan:
    annos = scene.get("annos", {"gt_num": 0})
    boxes, labels = (
        (annos["gt_boxes_upright_depth"], annos["class"]) if annos["gt_num"] else ([], [])
    )
    path, names = root / "points" / Path(scene["pts_path"]).name, tuple(classes[i] for i in labels)
    plain = _plain(boxes)
    return IndexedScan(path, 6, _alignment(annos), plain, names, not plain[:, 6].any())


def _from_dictionary(scene: dict[str, Any], root: Path, names: dict[int, str]) -> IndexedScan:
    points, kept = (
        scene["lidar_points"],
        [i for i in scene.get("instances", []) if i["bbox_label_3d"] >= 0],
    )
    return IndexedScan(
        root / "points" / Path(points["lidar_path"]).name,
        points.get("num_pts_feats", 6),
        _alignment(scene),
        _plain([instance["bbox_3d"] for instance in kept]),
        tuple(names[instance["bbox_label_3d"]] for instance in kept),
    )


def _alignment(record: dict[str, Any]) -> Placement:
    return Placement.from_matrix(np.reshape(record.get("axis_align_matrix", np.eye(4)), (4, 4)))


def _plain(boxes: Any) -> Floats:
    return np.array([[*box, 0][:7] for box in boxes], np.float64).reshape(-1, 7)
