"""The Point Cloud Library's PCD, in all versions and all three encodings."""

import codecs
import math
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detdata.files import DataError
from detdata.scans.columns import Columns, by_name, check_count
from detdata.text import number_rows

_MOST_EXPANSION = 88
"""LZF's longest reference takes 3 bytes and stands for 264."""


class _Field(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    values: int

    @property
    def size(self) -> int:
        return self.values * self.dtype.itemsize


def read_pcd(path: Path) -> Columns:
    with path.open("rb") as file:
        fields, count, encoding = _header(file)
        check_count(count, path)
        if count < 1:
            raise DataError(f"{path} holds no point. Export the scan again")
        read = {"ascii": _text, "binary": _rows, "binary_compressed": _compressed}[encoding]
        columns = read(file, fields, count)
    if columns is None:
        raise DataError(f"{path} ends before its {count:,} points do. Copy it again")
    return by_name({f.name: c for f, c in zip(fields, columns, strict=True) if f.values == 1}, path)


def _header(file: BinaryIO) -> tuple[list[_Field], int, str]:
    entries: dict[str, list[str]] = {}
    for _ in range(100):
        line = file.readline(10_000).removeprefix(codecs.BOM_UTF8).decode("latin-1")
        key, *values = line.lower().split() or ["#"]
        entries[key] = values
        if key == "data":
            break
    names = entries.get("fields") or entries["columns"]
    sizes, kinds, counts = (
        entries.get(key, [default] * len(names))
        for key, default in [("size", "4"), ("type", "f"), ("count", "1")]
    )
    fields = [
        _Field(name, np.dtype(f"<{kind}{int(size)}"), int(count))
        for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True)
        if int(count) > 0
    ]
    if any(field.dtype.kind not in "fiu" for field in fields):
        raise ValueError("a type is not F, I or U")
    sides = entries.get("points") or entries["width"] + entries["height"]
    return fields, math.prod(map(int, sides)), entries["data"][0]


def _text(file: BinaryIO, fields: list[_Field], count: int) -> list[NDArray[Any]] | None:
    """As float64, since float32 would round survey coordinates and packed colours."""
    table, widths = number_rows(file), [field.values for field in fields]
    if table.shape != (count, sum(widths)):
        return None
    return [table[:, start] for start in np.cumsum([0, *widths[:-1]])]


def _rows(file: BinaryIO, fields: list[_Field], count: int) -> list[NDArray[Any]] | None:
    content, sizes = file.read(), [field.size for field in fields]
    if len(content) < count * sum(sizes):
        return None
    places = zip(fields, np.cumsum([0, *sizes[:-1]]), strict=True)
    return [np.ndarray(count, field.dtype, content, start, sum(sizes)) for field, start in places]


def _compressed(file: BinaryIO, fields: list[_Field], count: int) -> list[NDArray[Any]] | None:
    """Each field's values stand together. PCL leaves out padding, and other writers do not."""
    import lzf

    (packed, size), content = struct.unpack("<II", file.read(8)), file.read()
    sizes = [count * field.size for field in fields]
    if size < sum(sizes):
        sizes = [0 if field.name == "_" else own for field, own in zip(fields, sizes, strict=True)]
    if len(content) < packed or size != sum(sizes) or size > _MOST_EXPANSION * packed:
        return None
    content = lzf.decompress(content[:packed], size)
    places = zip(fields, np.cumsum([0, *sizes[:-1]]), sizes, strict=True)
    return [np.frombuffer(content, f.dtype, min(count, own), start) for f, start, own in places]
