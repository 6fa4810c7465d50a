"""PLY point clouds and meshes: ASCII, or binary in either byte order."""

from pathlib import Path

import numpy as np
from trimesh.exchange.ply import load_ply

from detdata.files import DataError, replacing
from detdata.records import Scan
from detdata.scans.columns import Columns, by_name


def read_ply(path: Path) -> Columns:
    with path.open("rb") as file:
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    # The raw fields, because trimesh's own colours are cut to 8 bits whatever their scale.
    vertex = loaded["metadata"]["_ply_raw"]["vertex"]
    if vertex["length"] == 0:
        raise DataError(f"{path} holds no point. Export the scan again")
    columns = by_name({name: vertex["data"][name] for name in vertex["properties"]}, path)
    if len(columns.xyz) != vertex["length"] or columns.xyz.dtype == object:
        raise DataError(f"{path} ends before its {vertex['length']:,} points do. Copy it again")
    return columns


def write_ply(path: str | Path, scan: Scan) -> None:
    """Write a binary PLY, with positions in full precision."""
    fields = [(name, "double", column) for name, column in zip("xyz", scan.xyz.T, strict=True)]
    if scan.rgb is not None:
        channels = zip(("red", "green", "blue"), np.rint(scan.rgb.T * 255), strict=True)
        fields += [(name, "uchar", column) for name, column in channels]
    types = [(name, "<f8" if kind == "double" else "u1") for name, kind, _ in fields]
    rows = np.rec.fromarrays([column for *_, column in fields], dtype=np.dtype(types))
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    header += [f"property {kind} {name}" for name, kind, _ in fields] + ["end_header\n"]
    with replacing(Path(path)) as scratch:
        scratch.write_bytes("\n".join(header).encode() + rows.tobytes())
