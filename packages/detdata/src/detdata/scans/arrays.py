"""NumPy's files, and bare float32."""

from pathlib import Path

import numpy as np

from detdata.files import DataError
from detdata.scans.columns import Columns, by_position, check_count

_POINT_KEYS = ("points", "xyz", "pc", "coord", "coords", "vertices")
_COLOUR_KEYS = ("rgb", "color", "colors", "colour", "colours")
_WIDTHS = (3, 4, 5, 6, 7)


def read_numpy(path: Path) -> Columns:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return by_position(loaded, path)
    with loaded:
        keys = {key.lower(): key for key in loaded}
        named = [keys[key] for key in _POINT_KEYS if key in keys] or list(loaded)
        if len(named) != 1:
            raise DataError(f"{path} holds {', '.join(loaded)}. Name its points 'points'")
        columns = by_position(loaded[named[0]], path)
        colour = next((loaded[keys[key]] for key in _COLOUR_KEYS if key in keys), None)
    if colour is None:
        return columns
    if colour.shape not in {(len(columns.xyz), 3), (len(columns.xyz), 4)}:
        raise DataError(f"{path} needs a colour for each point, but has {colour.shape} of them")
    return Columns(columns.xyz, colour[:, :3])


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
