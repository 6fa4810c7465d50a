"""From what a file holds to a `Scan`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detdata.files import DataError
from detdata.records import Floats, Scan
from detdata.scans.unnamed import colour_column
from detdata.settings import Units, Up

MAX_POINTS = 200_000_000

_COLOUR_NAMES = [
    ("red", "green", "blue"),
    ("r", "g", "b"),
    ("diffuse_red", "diffuse_green", "diffuse_blue"),
]
NAMES = {"x", "y", "z", *(name for names in _COLOUR_NAMES for name in names)}
INSTANCE_NAMES = "instance", "instances", "instance_id", "instance_label", "instance_labels"
CLASS_NAMES = ["segment20", "segment", "semantic", "semantic_label", "semantic_labels"]
CLASS_NAMES += ["class", "classification", "label", "labels"]
_SPLAT_NAMES = "f_dc_0", "f_dc_1", "f_dc_2"
_FIRST_HARMONIC = 0.2820948


class Columns(NamedTuple):
    xyz: NDArray[Any]
    colour: NDArray[Any] | None = None
    """(N, 3), on whatever scale the file has."""
    others: Mapping[str, NDArray[Any]] = {}
    """The file's named fields, in lower case, where it may have labels among them."""
    units: Units | None = None
    up: Up | None = None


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

    colour = None
    if channels := [names for names in _COLOUR_NAMES if set(names) <= lower.keys()]:
        colour = stacked(channels[0])
    elif packed := [lower[name] for name in ("rgb", "rgba") if name in lower]:
        colour = _unpacked(packed[0].reshape(-1))
    elif set(_SPLAT_NAMES) <= lower.keys():
        colour = (0.5 + _FIRST_HARMONIC * stacked(_SPLAT_NAMES)).clip(0, 1)
    return Columns(stacked(("x", "y", "z")), colour, lower)


def _unpacked(packed: NDArray[Any]) -> NDArray[np.uint8]:
    """Three bytes in 32 bits. Text has them as an integer, or as the float that they spell."""
    if packed.itemsize == 8:
        is_integer = (packed == np.floor(packed)).all() and np.abs(packed).max() < 2**32
        packed = packed.astype(np.int64).astype("<u4") if is_integer else packed.astype("<f4")
    if packed.itemsize != 4:
        raise ValueError("its packed colour is not 4 bytes wide")
    little = np.ascontiguousarray(packed, packed.dtype.newbyteorder("<"))
    return little.view(np.uint8).reshape(-1, 4)[:, 2::-1]


def by_position(table: NDArray[Any], source: object) -> Columns:
    """Unnamed columns: xyz, and then a colour among any intensity, labels, scalars and normals."""
    if table.dtype.names:
        return by_name({name: table[name] for name in table.dtype.names}, source)
    if table.ndim != 2 or table.shape[1] < 3 or table.dtype.kind not in "fiu":
        raise DataError(
            f"{source} must be numbers with a row for each point, starting x, y, z; "
            f"not {table.dtype} of shape {table.shape}"
        )
    check_count(len(table), source)
    red = colour_column(table, source)
    return Columns(table[:, :3], None if red is None else table[:, red : red + 3])


def to_scan(columns: Columns, source: str) -> Scan:
    xyz, colour, _, units, up = columns
    check_count(len(xyz), source)
    xyz = np.array(xyz, np.float64, order="C", copy=True if isinstance(xyz, np.memmap) else None)
    total = len(xyz)
    if not (np.isfinite(xyz).all() and (colour is None or np.isfinite(colour).all())):
        finite = np.isfinite(xyz).all(1) & (colour is None or np.isfinite(colour).all(1))
        xyz, colour = xyz[finite], None if colour is None else colour[finite]
    if len(xyz) == 0:
        raise DataError(f"{source} holds no finite point. Export the scan again")
    return Scan(xyz, None if colour is None else _unit_colour(colour), total - len(xyz), units, up)


def scan_from_array(table: ArrayLike, source: str = "the array") -> Scan:
    """From (N, 3) positions, or (N, 6) with colour from 0 to 1, 255 or 65535."""
    return to_scan(by_position(np.asarray(table), source), source)


def _unit_colour(colour: NDArray[Any]) -> Floats | None:
    """The values tell the scale, since files often keep 8-bit colour in 16-bit or float fields."""
    brightest = float(colour.max())
    if brightest <= 0:  # what formats with compulsory colour fields hold when there is none
        return None
    overshoot = 4 if colour.dtype.kind == "f" else 1  # as filters leave it
    scale = 255 if brightest <= 255 * overshoot else 65535
    rgb = np.array(colour, np.float32, order="C")
    rgb /= 1 if colour.dtype.kind == "f" and brightest <= overshoot else scale
    return rgb.clip(0, 1, out=rgb)
