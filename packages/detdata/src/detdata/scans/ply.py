"""PLY point clouds and meshes: ASCII, or binary in either byte order."""

from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from detdata.files import DataError, replacing
from detdata.records import Scan
from detdata.scans.columns import Columns, by_name, check_count


def read_ply(path: Path) -> Columns:
    with path.open("rb") as file:
        is_ascii, count, names = _header(file, path)
        if is_ascii:  # trimesh reads text a line at a time, and takes a blank one for a point
            table = np.loadtxt((line for line in file if line.strip()), max_rows=count, ndmin=2)
            if table.shape != (count, len(names)):
                raise DataError(f"{path} ends before its {count:,} points do. Copy it again")
            return by_name(dict(zip(names, table.T, strict=True)), path)

        from trimesh.exchange.ply import load_ply

        file.seek(0)
        loaded = load_ply(file, fix_texture=False, skip_materials=True)
    # The raw fields, because trimesh's own colours are cut to 8 bits whatever their scale.
    rows = loaded["metadata"]["_ply_raw"]["vertex"]["data"]
    return by_name({name: rows[name] for name in rows.dtype.names}, path)


def _header(file: BinaryIO, path: Path) -> tuple[bool, int, list[str]]:
    """Whether the body is text, how many vertices it starts with, and their fields."""
    lines = (file.readline(10_000).lower().split() for _ in range(1000))
    header = [words for words in takewhile(lambda words: words != [b"end_header"], lines) if words]
    elements = [index for index, words in enumerate(header) if words[0] == b"element"]
    if not elements or header[elements[0]][1] != b"vertex":
        raise ValueError("its header does not start with vertices")
    count, fields = int(header[elements[0]][2]), header[: [*elements, len(header)][1]]
    check_count(count, path)
    if count < 1:
        raise DataError(f"{path} holds no point. Export the scan again")
    is_ascii = any(words[:2] == [b"format", b"ascii"] for words in header)
    return is_ascii, count, [words[-1].decode() for words in fields if words[0] == b"property"]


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
