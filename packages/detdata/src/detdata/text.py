"""Lines of fields, with whichever separator a person or a spreadsheet chose."""

import csv
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from detdata.files import DataError

_CELL_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


class Dialect(NamedTuple):
    separator: str | None
    """None is any run of spaces."""
    decimal_comma: bool

    def split(self, line: str) -> list[str]:
        reader = csv.reader(
            [line.strip("\r\n")], delimiter=self.separator or " ", skipinitialspace=True
        )
        fields = [field.strip() for field in next(reader, [])]
        while fields and not fields[-1]:
            fields.pop()
        return fields

    def number(self, field: str) -> float | None:
        try:
            return float(field.replace(",", ".") if self.decimal_comma else field)
        except ValueError:
            return None


def open_text(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def dialect_of(line: str, path: Path) -> Dialect:
    if "\0" in line:
        raise DataError(f"{path} is UTF-16 or not text. Save it as UTF-8")
    for separator in ";|\t":
        if separator in line.strip():
            return Dialect(separator, True)
    # In "1,5 2,5 3" the commas are decimal: some spaces stand between numbers with no comma by
    # them.
    spaced = len(re.findall(r"\d +[-+]?\d", line)) > 1
    return Dialect(",", False) if "," in line and not spaced else Dialect(None, True)


def is_blank(line: str) -> bool:
    """Empty, a spreadsheet's empty row, or a comment."""
    content = line.strip(' \t\r\n,;|"\x1a')
    return not content or (content.startswith(("#", "//")) and not _CELL_ERROR.match(content))


def number_rows(lines: Iterable[bytes]) -> NDArray[np.float64]:
    """(rows, columns) from lines of numbers between spaces. NumPy would warn if there were none."""
    rows = (line for line in lines if line.partition(b"#")[0].strip())
    first = next(rows, None)
    return np.empty((0, 0)) if first is None else np.loadtxt(chain([first], rows), ndmin=2)
