"""XYZ, PTS and CSV: a point a line, perhaps under a title, a count or a header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from detdata.files import DataError
from detdata.scans.columns import NAMES, Columns, by_name, by_position, check_count
from detdata.text import Dialect, dialect_of, is_blank, open_text

_PREAMBLE = 200
"""Lines within which the points must start."""
_SYNONYMS = {
    "easting": "x",
    "northing": "y",
    "elevation": "z",
    "height": "z",
    "rf": "r",
    "gf": "g",
    "bf": "b",
}


@dataclass
class _Rows:
    """The lines of points, for NumPy. It keeps the place, for messages."""

    path: Path
    first: int
    dialect: Dialect
    number: int = 0
    line: str = ""
    promised: int = 0
    """The sum of the lines that hold only a count: PTS has one before each scan."""

    def __iter__(self) -> Iterator[str]:
        decimal_comma, padding = self.dialect.decimal_comma, f"{self.dialect.separator or ''} \n"
        with open_text(self.path) as file:
            for self.number, line in enumerate(file, 1):
                self.line = line
                if len(line) < 16 and line.strip().isdigit():
                    self.promised += int(line)
                    check_count(self.promised, self.path)
                elif self.number > self.first and (line[0] in "-0123456789" or not is_blank(line)):
                    line = line.rstrip(padding)
                    yield line.replace(",", ".") if decimal_comma else line


def read_table(path: Path) -> Columns:
    first, dialect, width, names = _layout(path)
    rows = _Rows(path, first, dialect)
    wanted = {name: i for i, name in enumerate(names) if name in NAMES}
    try:
        table = np.loadtxt(
            iter(rows),
            delimiter=dialect.separator,
            usecols=list(wanted.values()) or None,
            quotechar='"',
            ndmin=2,
        )
    except DataError:
        raise
    except ValueError as error:
        raise DataError(
            f"{path}, line {rows.number}: {rows.line.strip()[:80]!r} "
            f"is not {width} numbers like the "
            "lines before it. Correct or remove the line"
        ) from error
    if rows.promised and rows.promised != len(table):
        raise DataError(
            f"{path} promises {rows.promised:,} points and has {len(table):,}. Copy it again, or "
            "correct the line that holds only a count"
        )
    if wanted:
        return by_name(dict(zip(wanted, table.T, strict=True)), path)
    if path.suffix.lower() == ".pts" and width == 7:  # the format has an intensity first
        table = table[:, [0, 1, 2, 4, 5, 6]] if rows.promised else table
    is_numbered = (
        width > 3 and len(table) > 2 and table[0, 0] in (0, 1) and (np.diff(table[:, 0]) == 1).all()
    )
    return by_position(table[:, int(is_numbered) :], path)


def _layout(path: Path) -> tuple[int, Dialect, int, list[str]]:
    """The lines before the first point, the dialect, the width, and the columns' names if known."""
    with open_text(path) as file:
        lines = list(islice(iter(lambda: file.readline(100_000), ""), _PREAMBLE))
    header: list[str] = []
    for index, line in enumerate(lines):
        dialect = dialect_of(line, path)
        fields = dialect.split(line.lstrip("#/ "))
        numbers = [dialect.number(field) is not None for field in fields]
        names = _column_names(fields)
        if {"x", "y", "z"} <= set(names):
            header = names
        elif (
            not is_blank(line)
            and sum(numbers) >= 3
            and (header or all(numbers[:3]) or all(numbers[1:4]))
        ):
            if header and len(header) != len(fields) and {"x", "y", "z"} != set(header[:3]):
                raise DataError(f"{path}, line {index + 1}, does not match its header. Correct one")
            if not header and not all(numbers):
                raise DataError(
                    f"{path}, line {index + 1}, has text. Add a header that names x, y and z"
                )
            return index, dialect, len(fields), header[: len(fields)]
    raise DataError(
        f"{path} has no line of x, y and z among its first {_PREAMBLE}. Check that it is a scan"
    )


def _column_names(fields: list[str]) -> list[str]:
    """Without units, as in "X (m)". A synonym counts only where no better name is there."""
    names = [re.sub(r"\s*[\[(].*", "", field).lower() for field in fields]
    for synonym, name in _SYNONYMS.items():
        if synonym in names and name not in names:
            names[names.index(synonym)] = name
    return names
