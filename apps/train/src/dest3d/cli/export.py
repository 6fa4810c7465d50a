"""`dest3d export`."""

from dataclasses import dataclass, replace
from pathlib import Path

from tyro.conf import Positional

import detdata
from dest3d.cli.options import parse
from dest3d.errors import UsageError
from detdata.exports import Format, plan_exports
from detdata.settings import ScanSettings


@dataclass(frozen=True, kw_only=True)
class Options(ScanSettings):
    """Write label files' boxes for other programs, in their scans' own frame and units."""

    labels: Positional[tuple[Path, ...]]
    """Label files, or folders that hold them at any depth."""
    to: tuple[Format, ...] = ("csv",)
    """csv writes inventory.csv for all scans, and each of the others a file for each scan."""
    out: Path = Path("exports")
    overwrite: bool = False
    """Replace files in --out even if they were edited, or are not from dest3d."""

    def __post_init__(self) -> None:
        if not self.labels or not self.to:
            raise ValueError("give at least one label file or folder, and one format after --to")


def main(arguments: list[str]) -> None:
    options = parse(Options, "export", arguments)

    from detdata.pairing import read_with_scan

    files: dict[str, Path] = {}
    by_name, scans = {}, []
    for file in dict.fromkeys(file for path in options.labels for file in _label_files(path)):
        scan, labels, placement = read_with_scan(file, options)
        name = (scan or file).stem
        if (other := files.setdefault(name.casefold(), file)) != file:
            raise UsageError(f"{other} and {file} would both be named {name}. Export them apart")
        by_name[name] = replace(labels, units=placement.units, up=placement.up)
        scans.append(scan or file)
    plan_exports(by_name, options.out, options.to, options.overwrite, scans)
    for path in detdata.export_labels(by_name, options.out, options.to, options.overwrite):
        print(path)


def _label_files(path: Path) -> list[Path]:
    from detdata.pairing import label_files_under

    found = label_files_under(path) if path.is_dir() else [path]
    if not found:
        raise UsageError(f"{path} holds no label file. Make some with dest3d predict or review")
    return found
