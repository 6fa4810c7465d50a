"""PLY point clouds and meshes: ASCII, or binary in either byte order."""

from itertools import islice, takewhile
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from detdata.files import DataError, sealed, write_bytes
from detdata.records import Scan
from detdata.scans.columns import Columns, by_name, check_count
from detdata.text import number_rows

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8", "float32": "f4", "float64": "f8"}
_TYPES |= {f"{sign}int{8 * n}": f"{sign or 'i'}{n}" for sign in ("", "u") for n in (1, 2, 4, 8)}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[list[str]]

    def dtype(self, order: str) -> np.dtype[Any]:
        if any(words[0] == "list" for words in self.properties):
            raise ValueError(f"its element {self.name} has a list before the last vertex")
        return np.dtype([(name, order + _TYPES[kind]) for kind, name in self.properties])


def read_ply(path: Path) -> Columns:
    """Only the vertices are read, so nothing that follows them can spoil a file."""
    with path.open("rb") as file:
        form, (*before, vertices) = _header(file)
        count, order = vertices.rows, _BYTE_ORDERS[form]
        check_count(count, path)
        if count < 1:
            raise DataError(f"{path} holds no point. Export the scan again")
        cut_short = DataError(f"{path} ends before its {count:,} points do. Copy it again")
        dtype, names = vertices.dtype(order), [name for _, name in vertices.properties]
        if form == "ascii":
            skipped = sum(element.rows for element in before)
            lines = islice((line for line in file if line.strip()), skipped, skipped + count)
            table = number_rows(lines)
            if table.shape != (count, len(names)):
                raise cut_short
            return by_name(dict(zip(names, table.T, strict=True)), path)
        skipped = sum(element.rows * element.dtype(order).itemsize for element in before)
        if file.tell() + skipped + count * dtype.itemsize > path.stat().st_size:
            raise cut_short
        rows = np.fromfile(file, dtype, count, offset=skipped)
    return by_name({name: rows[name] for name in names}, path)


def _header(file: BinaryIO) -> tuple[str, list[_Element]]:
    """The format, and the elements up to the vertices."""
    lines = (file.readline(10_000).decode("latin-1").lower().split() for _ in range(10_000))
    form, elements = "", list[_Element]()
    for words in takewhile(lambda words: words != ["end_header"], lines):
        match words:
            case ["format", form, *_]:
                pass
            case ["element", name, rows] if rows.isdigit():
                elements.append(_Element(name, int(rows), []))
            case ["property", *rest] if elements:
                elements[-1].properties.append(rest)
    names = [element.name for element in elements]
    if form not in _BYTE_ORDERS or "vertex" not in names:
        raise ValueError("its header has no format or no vertices")
    return form, elements[: names.index("vertex") + 1]


def write_ply(path: str | Path, scan: Scan) -> None:
    """Write a binary PLY, with positions in full precision."""
    fields = [(name, "double", column) for name, column in zip("xyz", scan.xyz.T, strict=True)]
    if scan.rgb is not None:
        channels = zip(("red", "green", "blue"), np.rint(scan.rgb.T * 255), strict=True)
        fields += [(name, "uchar", column) for name, column in channels]
    types = [(name, "<f8" if kind == "double" else "u1") for name, kind, _ in fields]
    rows = np.rec.fromarrays([column for *_, column in fields], dtype=np.dtype(types))
    header = [f"element vertex {len(rows)}"]
    header += [f"property {kind} {name}" for name, kind, _ in fields] + ["end_header\n"]
    start = "ply\nformat binary_little_endian 1.0\ncomment {}\n"
    write_bytes(Path(path), sealed(start, "\n".join(header).encode() + rows.tobytes()))
