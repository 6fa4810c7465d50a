"""From what a file holds to a `Scan`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detdata.files import DataError
from detdata.records import Floats, Scan

MAX_POINTS = 200_000_000

_COLOUR_NAMES = [
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
]
NAMES = {"x", "y", "z", *(name for names in _COLOUR_NAMES for name in names)}


class Columns(NamedTuple):
    xyz: NDArray[Any]
    colour: NDArray[Any] | None = None
    """(N, 3), on whatever scale the file has."""


def check_count(count: int, source: object) -> None:
    """Call this with a header's claim, before any memory is set aside for it."""
    if count > MAX_POINTS:
        raise DataError(
            f"{source} claims {count:,} points, and the limit is {MAX_POINTS:,}. "
            "Thin or split the scan; if it is not that large, its header is damaged"
        )


def by_name(fields: Mapping[str, NDArray[Any]], source: object) -> Columns:
    """Pick positions and colour from named columns, in any letter case."""
    lower = {name.lower(): column for name, column in fields.items()}
    if not {"x", "y", "z"} <= lower.keys():
        raise DataError(f"{source} needs fields x, y and z, but has {', '.join(fields)}")

    def stacked(names: tuple[str, ...]) -> NDArray[Any]:
        return np.stack([lower[name].reshape(-1) for name in names], 1)

    colours = [names for names in _COLOUR_NAMES if set(names) <= lower.keys()]
    return Columns(stacked(("x", "y", "z")), stacked(colours[0]) if colours else None)


def by_position(table: NDArray[Any], source: object) -> Columns:
    """Unnamed columns: xyz, then perhaps an intensity, a colour, normals, or several of them."""
    if table.dtype.names:
        return by_name({name: table[name] for name in table.dtype.names}, source)
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "fiu":
        raise DataError(
            f"{source} must be numbers with a row for each point, starting x, y, z; "
            f"not {table.dtype} of shape {table.shape}"
        )
    starts = {6: [3], 7: [4, 3], 9: [3, 6], 10: [4, 7, 3]}.get(table.shape[1], [])
    if len(starts) > 1 and table.shape[1] == 7 and np.ptp(table[:1000, 6]) == 0:
        starts = [3, 4]  # a constant last column is an alpha
    colours = (table[:, start : start + 3] for start in starts)
    return Columns(table[:, :3], next(filter(_could_be_colour, colours), None))


def _could_be_colour(values: NDArray[Any]) -> bool:
    sample = values[:: max(1, len(values) // 10_000)].astype(np.float64)
    sample = sample[np.isfinite(sample).all(1)]
    if len(sample) == 0 or sample.min() < 0 or sample.max() > 65535:
        return False
    return not np.allclose(np.linalg.norm(sample, axis=1), 1, atol=1e-2)  # those are normals


def to_scan(columns: Columns, source: str) -> Scan:
    xyz, colour = columns
    check_count(len(xyz), source)
    xyz = np.array(xyz, np.float64, order="C", copy=True if isinstance(xyz, np.memmap) else None)
    total = len(xyz)
    if not (np.isfinite(xyz).all() and (colour is None or np.isfinite(colour).all())):
        finite = np.isfinite(xyz).all(1) & (colour is None or np.isfinite(colour).all(1))
        xyz, colour = xyz[finite], None if colour is None else colour[finite]
    if len(xyz) == 0:
        raise DataError(f"{source} holds no finite point. Export the scan again")
    return Scan(xyz, None if colour is None else _unit_colour(colour), total - len(xyz))


def scan_from_array(table: ArrayLike, source: str = "the array") -> Scan:
    """From (N, 3) positions, or (N, 6) with colour from 0 to 1, 255 or 65535."""
    return to_scan(by_position(np.asarray(table), source), source)


def _unit_colour(colour: NDArray[Any]) -> Floats | None:
    """The values tell the scale, since files often keep 8-bit colour in 16-bit or float fields."""
    brightest = colour.max()
    if brightest <= 0:  # what formats with compulsory colour fields hold when there is none
        return None
    scale = (
        1 if brightest <= 1.001 and colour.dtype.kind == "f" else 255 if brightest <= 255 else 65535
    )
    rgb = np.array(colour, np.float32, order="C")
    rgb /= scale
    return rgb.clip(0, 1, out=rgb)
