"""ScanNet v2 as it is released."""

import csv
import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from detdata.files import DataError, reading
from detdata.layouts.benchmarks import SCANNET_NYU40, with_owners
from detdata.layouts.scannet_splits import scannet_split
from detdata.records import Scene
from detdata.scans import read_scan

_TABLE = "scannetv2-labels.combined.tsv"


def scannet_scenes(source: Path) -> dict[str, Callable[[], Scene]]:
    """By `split/name`. The test scans have no labels, and are left out."""
    folders = [
        f for f in sorted([*source.glob("scans/scene*"), *source.glob("scene*_*")]) if f.is_dir()
    ]
    tables = [
        path for path in (source / _TABLE, source.absolute().parent / _TABLE) if path.exists()
    ]
    if folders and not tables:
        raise DataError(f"{source} lacks {_TABLE}. It comes with ScanNet; put it there")
    splits = {folder: scannet_split(folder.name) for folder in folders}
    return {
        f"{split}/{f.name}": partial(_scene, f, tables[0]) for f, split in splits.items() if split
    }


@cache
def _nyu40_ids(table: Path) -> dict[str, int]:
    with reading(table, "label table"), table.open(encoding="utf-8-sig", newline="") as file:
        return {
            row["raw_category"]: int(row["nyu40id"]) for row in csv.DictReader(file, delimiter="\t")
        }


def _scene(folder: Path, table: Path) -> Scene:
    name, ids = folder.name, _nyu40_ids(table)
    scan = read_scan(folder / f"{name}_vh_clean_2.ply")
    with reading(path := folder / f"{name}.txt", "scene description"):
        lines = (line.partition("=") for line in path.read_text("utf-8-sig").splitlines())
        numbers = {key.strip(): value for key, _, value in lines}["axisAlignment"].split()
        matrix = np.array(numbers, float).reshape(4, 4)
    xyz = (scan.xyz @ matrix[:3, :3].T + matrix[:3, 3]).astype(np.float32)
    with reading(path := folder / f"{name}_vh_clean_2.0.010000.segs.json", "segment file"):
        segments = np.array(json.loads(path.read_bytes())["segIndices"]).reshape(len(xyz))

    instances, nyu40 = np.zeros((2, len(xyz)), np.int64)
    classes = {}
    with reading(path := folder / f"{name}.aggregation.json", "aggregation file"):
        for group in json.loads(path.read_bytes())["segGroups"]:
            rows, instance = np.isin(segments, group["segments"]), group["objectId"] + 1
            classes[instance] = ids[group["label"]]
            instances[rows], nyu40[rows] = instance, classes[instance]

    boxes, names = [], []
    for instance in sorted(classes):
        own = xyz[instances == instance]
        if classes[instance] in SCANNET_NYU40 and len(own):
            boxes.append([*(own.min(0) + own.max(0)) / 2, *np.ptp(own, axis=0), 0])
            names.append(SCANNET_NYU40[classes[instance]])
    scene = Scene(name, xyz, scan.rgb, np.array(boxes, np.float32).reshape(-1, 7), tuple(names))
    return with_owners(scene, instances, nyu40)
