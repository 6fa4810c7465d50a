"""Time our work beside its peer or floor, and print a Markdown table."""

import argparse
import json
import sys
from importlib import import_module
from pathlib import Path

import torch

from benchmarks.measure import Row
from dest3d.cli.process import keep_freed_memory

GROUPS = {
    **dict.fromkeys(["scan", "layer", "points", "hilbert", "sparse"], "operators"),
    **dict.fromkeys(["scoring", "loading", "readers"], "data"),
    **dict.fromkeys(["detectors", "presets", "memorise"], "detectors"),
    **dict.fromkeys(["scaling", "sizes"], "scaling"),
    **dict.fromkeys(["accuracy", "sharing"], "learning"),
    "commands": "commands",
}
"""The module that each group's function is in."""
_SHARED = ["scan", "layer", "points", "hilbert", "sparse"]
TARGETS = {
    "cpu": [*_SHARED, "scoring", "loading", "scaling", "detectors"],
    "cuda": [*_SHARED, "detectors"],
}
_AS_COMMANDS = ["detectors", "presets", "memorise", "sizes"]
WIDE = ["presets", "sizes", "readers", "commands", "accuracy", "sharing"]


def line(row: Row) -> str:
    def number(value: float | None, unit: str = "") -> str:
        if value is None:
            return ""
        return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()

    other = "absent" if row.against and row.other is None else number(row.other, row.unit)
    is_missed = row.target and (row.ratio or 0) > row.target
    target = f"{number(row.target)}, missed" if is_missed else number(row.target)
    ours = number(row.value, row.unit), number(row.megabytes, "MB")
    return f"| {' | '.join([row.name, *ours, row.against, other, number(row.ratio), target])} |"


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", help=f"of {', '.join(GROUPS)}; by default all with targets"
    )
    parser.add_argument("--wide", action="store_true", help=f"add {', '.join(WIDE)}")
    parser.add_argument("--device", choices=list(TARGETS), default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--out", type=Path, help="also write the rows here, as JSON")
    options = parser.parse_args()
    if unknown := set(options.groups) - GROUPS.keys():
        parser.error(f"there is no group {unknown.pop()}")

    # Peers that no index has are looked for in peers/, as checkouts or installed packages.
    peers = Path(__file__).parent.parent / "peers"
    sys.path += map(str, [peers, peers / "DEST3D", peers / "votenet" / "utils"])
    torch.set_num_threads(options.threads)
    where = (
        torch.cuda.get_device_name() if options.device == "cuda" else f"{options.threads} threads"
    )
    print(f"torch {torch.__version__}, {where}\n")
    print(
        "| work | ours | peak memory | against | theirs | ratio | target |\n" + "| --- " * 7 + "|"
    )
    rows = []
    groups = [*(options.groups or TARGETS[options.device]), *(WIDE if options.wide else [])]
    # A package is timed in a plain process, as its own users have it, so the app's groups go last.
    for group in sorted(groups, key=_AS_COMMANDS.__contains__):
        if group in _AS_COMMANDS:
            keep_freed_memory()
        torch.manual_seed(0)
        for row in getattr(import_module(f"benchmarks.{GROUPS[group]}"), group)(options.device):
            print(line(row), flush=True)
            rows.append(row._asdict() | {"ratio": row.ratio})
            if options.out:  # each time, so that a run that is cut short leaves its rows
                options.out.write_text(json.dumps(rows, indent=1))


main()
