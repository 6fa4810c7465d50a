"""A scan's points, as the browser takes them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from detdata.colours import class_colour
from detdata.frames import thinned, trimmed_bounds
from detdata.records import Floats

_CELL = 0.2
"""Metres. The side of the columns in which a ceiling is looked for."""
_HEAD_HEIGHT = 1.7
_LEAST_CEILING = 0.15
"""Of the footprint."""


def cloud_bytes(xyz: Floats, rgb: Floats | None, most: int) -> bytes:
    """At most `most` of (N, 3) points: their float32 positions, then any colours as three bytes.

    They are shuffled, so that any first few stand for all while the camera moves.
    """
    rows = np.random.default_rng(0).choice(len(xyz), min(most, len(xyz)), replace=False)
    colours = b"" if rgb is None else np.rint(rgb * 255).astype("u1").take(rows, 0).tobytes()
    return xyz.take(rows, 0).astype("<f4").tobytes() + colours


def cloud_layout(xyz: Floats, most: int) -> dict[str, Any]:
    """The `count`, the corners `low` and `high` without strays, and the height to `cut` at."""
    sample = thinned(xyz) if len(xyz) else np.zeros((1, 3))
    low, high = trimmed_bounds(sample)
    return {
        "count": min(most, len(xyz)),
        "low": low.tolist(),
        "high": high.tolist(),
        "cut": under_ceiling(sample, low[2]),
    }


def under_ceiling(xyz: Floats, floor: float) -> float | None:
    """A height just under the lowest ceiling, or None if the scan is open from above."""
    cells = np.floor(xyz[:, :2] / _CELL).astype(np.float64) @ [1, 1j]
    _, columns = np.unique(cells, return_inverse=True)
    above = xyz[:, 2] > floor + _HEAD_HEIGHT
    lowest = np.full(columns.max() + 1, np.inf)
    np.minimum.at(lowest, columns[above], xyz[above, 2])
    # A wall's column has points right at head height. A ceiling's has air there.
    overhead = lowest[np.isfinite(lowest) & (lowest > floor + _HEAD_HEIGHT + 0.2)]
    if len(overhead) < _LEAST_CEILING * len(lowest):
        return None
    return float(np.percentile(overhead, 15)) - 0.15


def css_colours(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each class once, sorted, with its colour."""
    return [(name, "#" + bytes(class_colour(name)).hex()) for name in sorted(set(names))]
