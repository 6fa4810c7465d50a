"""NumPy's files, and bare float32."""

from collections.abc import Sized
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detdata.files import DataError, require_modest_archive
from detdata.scans.columns import (
    CLASS_NAMES,
    INSTANCE_NAMES,
    NAMES,
    Columns,
    by_name,
    by_position,
    check_count,
)

_POINT_KEYS = ("points", "xyz", "pc", "coord", "coords", "vertices")
_COLOUR_KEYS = ("rgb", "color", "colors", "colour", "colours")
_WIDTHS = (3, 4, 5, 6, 7)


def read_numpy(path: Path) -> Columns:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray) and path.name != "coord.npy":
        return by_position(loaded, path)
    if isinstance(loaded, np.ndarray):
        beside = path.parent.glob("*.npy")
        return _by_key({own.stem: np.load(own, "r", allow_pickle=False) for own in beside}, path)
    with loaded:
        require_modest_archive(path)
        return _by_key(
            {key.lower(): loaded[key] for key in loaded if _is_wanted(key, loaded)}, path
        )


def _is_wanted(key: str, archive: Sized) -> bool:
    known = *_POINT_KEYS, *_COLOUR_KEYS, *NAMES, *INSTANCE_NAMES, *CLASS_NAMES
    return len(archive) == 1 or key.lower() in known


def _by_key(arrays: dict[str, NDArray[Any]], path: Path) -> Columns:
    if {"x", "y", "z"} <= arrays.keys():
        return by_name(arrays, path)
    named = [key for key in _POINT_KEYS if key in arrays] or list(arrays)
    if len(named) != 1:
        raise DataError(f"{path} holds several arrays. Name its points 'points'")
    colour = next((arrays[key] for key in _COLOUR_KEYS if key in arrays), None)
    table = arrays[named[0]]
    columns = by_position(table if colour is None else table[..., :3], path)._replace(others=arrays)
    if colour is None:
        return columns
    if colour.shape not in {(len(columns.xyz), 3), (len(columns.xyz), 4)}:
        raise DataError(f"{path} needs a colour for each point, but has {colour.shape} of them")
    return columns._replace(colour=colour[:, :3])


def read_raw(path: Path, width: int | None = None) -> Columns:
    """Rows of little-endian float32. Nothing in the file says how wide they are."""
    size = path.stat().st_size
    check_count(size // (4 * (width or max(_WIDTHS))), path)
    if size % (4 * (width or 1)):
        raise DataError(f"{path} ends in the middle of a row. Copy it again")
    values = np.fromfile(path, "<f4")
    return by_position(values.reshape(-1, width or _row_width(values, path)), path)


def _row_width(values: np.ndarray, path: Path) -> int:
    """The period with which the values repeat their kind: x, y, z, red and so on.

    Cut at the right width, or a multiple of it, the columns differ from each other. Cut at any
    other, they are all mixtures. So the rows are as wide as the least cut that separates the most.
    """
    sample = values[: 420 * 200]  # 420 is a multiple of every width
    sample = sample[: len(sample) // 420 * 420]
    if len(sample):
        ranks = np.argsort(np.argsort(sample)) / len(sample)
        separation = {}
        for width in _WIDTHS:
            quantiles = np.quantile(ranks.reshape(-1, width), np.linspace(0.05, 0.95, 7), axis=0)
            separation[width] = quantiles.var(1).mean()
        best = max(separation.values())
        width = min(w for w in _WIDTHS if separation[w] > 0.98 * best)
        others = [separation[w] for w in _WIDTHS if np.gcd(w, width) == 1]
        if best > 10 * max(others):
            if len(values) % width:
                raise DataError(f"{path} ends in the middle of a row. Copy it again")
            return width
    raise DataError(f"{path} does not show how many numbers a point has. Save it as NPY or PLY")
