"""`dest3d prepare`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

import detdata
from dest3d.cli.options import parse


@dataclass(frozen=True, kw_only=True)
class Options:
    """Make a raw ScanNet or SUN RGB-D release ready for --data. Run it again to continue."""

    source: Positional[Path]
    """The folder that holds scans/ or SUNRGBD/."""
    out: Path
    label_version: Literal["v1", "v2"] = "v1"
    """Of SUN RGB-D. The published scores are for v1."""
    workers: int | None = None
    """By default, one for each core."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "prepare", arguments)

    from dest3d.cli.console import progress_bar, say

    plan = detdata.Preparation.plan(options.source, options.out, options.label_version)
    failed, waiting = 0, len(plan.waiting)
    with progress_bar() as bar:
        for failure in bar.track(plan.run(options.workers), waiting, description="scenes"):
            if failure:
                failed += 1
                say(f"error: {failure}")
    print(
        f"{options.out}: {waiting - failed} prepared, {plan.total - waiting} "
        f"there already, {failed} failed"
    )
    if failed:
        sys.exit("Repair those files, then run the same command again")
