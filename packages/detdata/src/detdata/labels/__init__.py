"""Reading label files, whichever tool wrote them."""

import json
import os
from functools import lru_cache
from pathlib import Path

from detdata.files import reading
from detdata.labels import instances, tools
from detdata.labels.lines import read_lines
from detdata.records import Labels


def read_labels(path: str | Path) -> Labels:
    """Read the boxes of one scan."""
    path = Path(path)
    if path.is_dir():
        return instances.read_annotations(path)
    if instances.has_instances(path):
        return instances.read_instances(path)
    if path.suffix.lower() == ".txt":
        with reading(path, "label file", may_be_empty=True):
            return read_lines(path)
    with reading(path, "JSON label file"):
        document = json.loads(
            path.read_bytes(),
            object_pairs_hook=lambda pairs: {key.strip().lower(): value for key, value in pairs},
        )
        if isinstance(document, list) and all("psr" in one for one in document):
            return tools.parse_sustech(document, path)
        if isinstance(document, dict) and "boxes" not in document:
            if "figures" in document:
                return tools.parse_supervisely(document, path)
            if "objects" in document:
                return tools.parse_labelcloud(document, path)
            if "data" in document:
                return tools.parse_arkit(document, path)
    from detdata.labels.own import parse_own  # pydantic takes a while to import

    return parse_own(document, path)


def label_file_for(scan: Path) -> Path | None:
    """The label file beside a scan, or where the labelling tools keep it. Case does not count.

    A scan whose points have labels is its own label file.
    """
    scan = Path(os.path.normpath(scan.absolute()))
    stem = scan.stem.casefold()
    names = [f"{stem}.json", f"{stem}.txt", f"{scan.name.casefold()}.json"]
    names.append(stem.removesuffix("_mesh") + "_annotation.json")
    folders: list[Path | None] = [scan.parent]
    if scan.parent.name.lower() in ("points", "pointclouds", "lidar"):
        folders += map(_listing(scan.parent.parent).get, ("labels", "label"))
    if scan.parent.name.lower() == "pointcloud":
        folders.append(_listing(scan.parent.parent).get("ann"))
    if stem == scan.parent.name.casefold() and "annotations" in _listing(scan.parent):
        names.append("annotations")
    found = (_listing(folder).get(name) for folder in folders if folder for name in names)
    file = next((path for path in found if path and path != scan), None)
    return file or (scan if instances.has_instances(scan) else None)


def _listing(folder: Path) -> dict[str, Path]:
    return _list(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}


@lru_cache(maxsize=8)
def _list(folder: Path, modified: int) -> dict[str, Path]:
    return {path.name.casefold(): path for path in folder.iterdir()}
