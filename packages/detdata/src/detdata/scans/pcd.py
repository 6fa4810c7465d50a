"""The Point Cloud Library's PCD, in all three encodings."""

import codecs
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pypcd4 import Encoding, MetaData, PointCloud

from detdata.files import DataError
from detdata.scans.columns import Columns, by_name, check_count


def read_pcd(path: Path) -> Columns:
    with path.open("rb") as file:
        lines: list[str] = []
        while len(lines) < 100 and not (lines and lines[-1].upper().startswith("DATA")):
            lines.append(file.readline(10_000).removeprefix(codecs.BOM_UTF8).decode().strip())
        header = MetaData.parse_header(lines)
        check_count(header.points, path)
        if header.data == Encoding.ASCII:
            # As float64: pypcd4 would round survey coordinates and packed colours to float32.
            table = np.loadtxt(file, ndmin=2)
            fields = dict(zip(header.build_dtype().names, table.T, strict=True))
        else:
            rows = PointCloud.from_path(path).pc_data
            fields = {name: rows[name] for name in rows.dtype.names}
    columns = by_name(fields, path)
    if len(columns.xyz) != header.points:
        raise DataError(
            f"{path} has {len(columns.xyz):,} of its {header.points:,} points. Copy it again"
        )
    packed = [column for name, column in fields.items() if name.lower() in ("rgb", "rgba")]
    return Columns(columns.xyz, _unpacked(packed[0])) if packed else columns


def _unpacked(packed: NDArray[Any]) -> NDArray[np.uint8]:
    """Three bytes in 32 bits. Text has them as an integer, or as the float that they spell."""
    if packed.dtype == np.float64:
        is_integer = (packed == np.floor(packed)).all() and np.abs(packed).max() < 2**32
        packed = (
            packed.astype(np.int64).astype(np.uint32) if is_integer else packed.astype(np.float32)
        )
    return np.ascontiguousarray(packed).view(np.uint8).reshape(-1, 4)[:, 2::-1]
