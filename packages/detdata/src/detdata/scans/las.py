"""LAS and LAZ."""

import math
import re
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from detdata.files import DataError
from detdata.frames import METRES
from detdata.scans.columns import Columns, check_count
from detdata.settings import Units

_CHUNK = 1_000_000
_PLAN_UNITS, _HEIGHT_UNITS = 3076, 4099
"""GeoTIFF keys."""
_EPSG_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
_WKT_UNIT = r'(?<![A-Z])(?:LENGTH)?UNIT\["(?!deg|rad|grad)([^"]*)",\s*([\d.]+)'


def read_las(path: Path) -> Columns:
    """Points that are marked as withheld have been deleted, and are left out."""
    with laspy.open(path) as file:
        count, (plan, height) = file.header.point_count, _unit_lengths(file.header)
        check_count(count, path)
        has_colour = "red" in file.header.point_format.dimension_names
        xyz, colour = np.empty((count, 3)), np.empty((count if has_colour else 0, 3), np.uint16)
        done = kept = 0
        for chunk in file.chunk_iterator(_CHUNK):
            done += len(chunk)
            if np.any(chunk.withheld):
                chunk = chunk[np.asarray(chunk.withheld) == 0]
            rows, kept = slice(kept, kept + len(chunk)), kept + len(chunk)
            xyz[rows] = np.column_stack([chunk.x, chunk.y, chunk.z])
            if has_colour:
                colour[rows] = np.column_stack([chunk.red, chunk.green, chunk.blue])
    if done != count:
        raise DataError(f"{path} has {done:,} of its {count:,} points. Copy it again")
    if plan and height and not math.isclose(plan, height, rel_tol=1e-4):
        raise DataError(f"{path} has heights in another unit than x and y. Export it in one unit")
    return Columns(xyz[:kept], colour[:kept] if has_colour else None, units=_named(plan or height))


def declared_units(path: Path) -> Units | None:
    with laspy.open(path) as file:
        plan, height = _unit_lengths(file.header)
    return _named(plan or height)


def _unit_lengths(header: Any) -> tuple[float | None, float | None]:
    """In metres: the unit of x and y, and that of z, where the header gives them."""
    records = [*header.vlrs, *(header.evlrs or [])]
    for record in records:
        if isinstance(record, laspy.vlrs.known.WktCoordinateSystemVlr):
            plan, *height = re.split(r"VERT_?CR?S\[", record.string, maxsplit=1)
            return _wkt_length(plan), _wkt_length("".join(height))
    keys = {key.id: key.value_offset for r in records for key in getattr(r, "geo_keys", ())}
    return _EPSG_METRES.get(keys.get(_PLAN_UNITS, 0)), _EPSG_METRES.get(keys.get(_HEIGHT_UNITS, 0))


def _wkt_length(text: str) -> float | None:
    """The last unit is that of the axes. Some writers name a foot and give its length as 1."""
    if not (units := re.findall(_WKT_UNIT, text, re.IGNORECASE)):
        return None
    name, length = units[-1]
    return METRES["ft"] if re.search("f(oo|ee)t", name.lower()) else float(length)


def _named(metres: float | None) -> Units | None:
    """The US survey foot is within 2 parts in a million of the foot."""
    if metres is None:
        return None
    return next((n for n, m in METRES.items() if math.isclose(m, metres, rel_tol=1e-4)), metres)
