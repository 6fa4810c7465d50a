"""`dest3d check`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

import detdata
from dest3d.cli.options import parse
from detdata.settings import FileSettings

if TYPE_CHECKING:
    from detdata.checks import DatasetReport
    from detdata.label_checks import LabelReport


@dataclass(frozen=True, kw_only=True)
class Options(FileSettings):
    """Say what a scan, a label file or a data set holds, and what looks wrong."""

    path: Positional[Path]
    """A scan, a label file, or a data set's folder. An unreadable file is an error."""
    json: bool = False


def main(arguments: list[str]) -> None:
    options = parse(Options, "check", arguments)

    from detdata.pairing import is_label_file

    if options.path.is_dir():
        _dataset(options)
    elif is_label_file(options.path):
        _labels(options)
    else:
        _scan(options)


def _scan(options: Options) -> None:
    report = detdata.check_scan(options.path, options)
    if options.json:
        print(json.dumps(report._asdict(), indent=1))
        return
    dropped = f"; {report.dropped:,} more are not finite" if report.dropped else ""
    print(f"{report.points:,} points, {'with' if report.color else 'without'} colour{dropped}")
    for axis, low, high in zip("xyz", report.min, report.max, strict=True):
        print(f"{axis} from {low:.3f} to {high:.3f}")
    _verdict(report.placing, report.warnings)


def _labels(options: Options) -> None:
    from dest3d.cli.console import print_table

    report = detdata.check_labels(options.path, options)
    if options.json:
        _print_json(report)
        return
    scan = f"checked against {report.scan}" if report.scan else "its scan was not found"
    print(f"{report.boxes} boxes, in units of {report.units} with {report.up} up; {scan}")
    rows = [[name, str(row.boxes), _size(row.mean_size)] for name, row in report.classes.items()]
    print_table("Boxes", ["class", "boxes", "mean size in m"], rows)
    print()
    _verdict([], report.warnings)


def _dataset(options: Options) -> None:
    from dest3d.cli.console import print_table, progress_bar

    data = detdata.open_dataset(options.path, options)
    with progress_bar() as bar:
        report = detdata.check_dataset(
            data, lambda entries: bar.track(entries, description="scans")
        )
    if options.json:
        _print_json(report)
    else:
        boxes = "rotated" if report.rotated else "upright"
        print(
            f"{report.description}: {report.train} to train on, "
            f"{report.val} to validate on, {boxes} boxes"
        )
        spread = zip(("least", "median", "most"), report.points, report.extent, strict=True)
        print_table(
            "Scans", ["", "points", "extent in m"], [[w, f"{n:,}", _size(e)] for w, n, e in spread]
        )
        rows = [
            [name, *map(str, row[:3]), _size(row.mean_size)] for name, row in report.classes.items()
        ]
        print_table("Boxes", ["class", "train", "val", "median points", "mean size in m"], rows)
        print()
        _verdict(report.placing, report.warnings + report.errors)
    if report.errors:
        sys.exit(f"error: {len(report.errors)} scans cannot be read. The first: {report.errors[0]}")


def _print_json(report: "LabelReport | DatasetReport") -> None:
    classes = {name: row._asdict() for name, row in report.classes.items()}
    print(json.dumps(report._asdict() | {"classes": classes}, indent=1))


def _size(sides: list[float]) -> str:
    return " x ".join(f"{side:.2f}" for side in sides)


def _verdict(notes: list[str], warnings: list[str]) -> None:
    for note in notes:
        print(note)
    print("\n".join(f"warning: {warning}" for warning in warnings) or "Nothing looks wrong.")
