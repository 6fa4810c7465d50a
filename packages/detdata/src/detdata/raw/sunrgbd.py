"""SUN RGB-D as it is released, without MATLAB."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image
from scipy.io import loadmat

from detdata.files import reading
from detdata.layouts.benchmarks import sunrgbd_boxes
from detdata.records import Scene

_METADATA = {"v1": "SUNRGBDtoolbox/Metadata/SUNRGBDMeta.mat", "v2": "SUNRGBDMeta3DBB_v2.mat"}
_MAX_DEPTH = 8.0


def sunrgbd_scenes(source: Path, version: str) -> dict[str, Callable[[], Scene]]:
    """By `split/name`."""
    if not (source / "SUNRGBD").is_dir():
        return {}
    with reading(path := source / "SUNRGBDtoolbox/traintestSUNRGBD/allsplit.mat", "MATLAB file"):
        lists = loadmat(path, simplify_cells=True)
        named = {"train": lists["alltrain"], "val": lists["alltest"]}
        splits = {
            _local(folder): split
            for split, folders in named.items()
            for folder in np.atleast_1d(folders)
        }
    with reading(path := source / _METADATA[version], "MATLAB file"):
        frames = _listed(loadmat(path, simplify_cells=True)["SUNRGBDMeta"])
        return {
            f"{splits[_local(frame['depthpath']).parent.parent]}/{number:06}": partial(
                _scene, source, number, frame
            )
            for number, frame in enumerate(frames, 1)
        }


def _listed(structs: Any) -> list[dict[str, Any]]:
    """MATLAB's none, one or many."""
    return [structs] if isinstance(structs, dict) else list(structs)


def _local(path: str) -> PurePosixPath:
    """The paths are those of the authors' server."""
    parts = PurePosixPath(path.strip()).parts
    return PurePosixPath(*parts[parts.index("SUNRGBD") :])


def _scene(source: Path, number: int, frame: dict[str, Any]) -> Scene:
    with (
        reading(path := source / _local(frame["depthpath"]), "depth image"),
        Image.open(path) as image,
    ):
        raw = np.asarray(image).astype(np.uint16).T  # points are listed column by column
    with (
        reading(path := source / _local(frame["rgbpath"]), "photograph"),
        Image.open(path) as image,
    ):
        colours = np.asarray(image.convert("RGB")).transpose(1, 0, 2)[raw > 0]

    column, row = np.nonzero(raw)
    depth = np.minimum((raw >> 3 | raw << 13)[raw > 0] / 1000, _MAX_DEPTH)
    camera = frame["K"]
    x = (column + 1 - camera[0, 2]) * depth / camera[0, 0]
    y = (row + 1 - camera[1, 2]) * depth / camera[1, 1]
    xyz = np.column_stack([x, depth, -y]) @ frame["Rtilt"].T

    objects = _listed(frame["groundtruth3DBB"])
    numbers = [[*one["centroid"], *one["coeffs"], *one["orientation"][:2]] for one in objects]
    boxes, names = sunrgbd_boxes(
        [str(one["classname"]) for one in objects], np.array(numbers, float)
    )
    return Scene(
        f"{number:06}",
        xyz.astype(np.float32),
        colours / np.float32(255),
        boxes.astype(np.float32),
        names,
    )
