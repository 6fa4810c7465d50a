"""An inventory for spreadsheets: a row a box, with the numbers of the label file."""

import csv
import io
from collections.abc import Mapping

from detdata.exports.solids import printable
from detdata.records import Labels

_GEOMETRY = [*(f"{part}_{axis}" for part in ("center", "size") for axis in "xyz"), "yaw"]


def encode(scans: Mapping[str, Labels]) -> bytes:
    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["scan", "label", "score", *_GEOMETRY, "units", "up"])
    for scan, labels in scans.items():
        frame = labels.units or "m", _text(labels.up or "z")
        for index, box in enumerate(labels.boxes.astype(float).round(6).tolist()):
            score = None if labels.scores is None else round(float(labels.scores[index]), 4)
            writer.writerow([_text(scan), _text(labels.names[index]), score, *box, *frame])
    text = table.getvalue()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel needs the mark


def _text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
