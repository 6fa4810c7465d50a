"""`dest3d eval`."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from dest3d.commands import parse
from dest3d.errors import UsageError
from dest3d.hardware import Device
from detdata.settings import Units, Up


@dataclass(frozen=True, kw_only=True)
class Options(Device):
    """Score a model on a data set's validation scans."""

    model: Positional[Path]
    """A model file or a run folder."""
    data: Path
    """Labelled scans, ScanNet or SUN RGB-D."""
    trials: int = 1
    """Repeat with this many draws of the points, and give the best, the mean and the spread."""
    seed: int = 0
    """Of the first draw."""
    tta: bool = False
    """Pool the boxes of each scan's four mirror images."""
    json: bool = False
    up: Up | None = None
    """The scans' vertical axis, where their label files do not say. Otherwise z."""
    units: Units | None = None
    """The scans' unit of length, likewise. Otherwise metres."""

    def __post_init__(self) -> None:
        if self.trials < 1 or self.seed < 0:
            raise ValueError("trials must be at least 1, and seed at least 0")


def main(arguments: list[str]) -> None:
    options = parse(Options, "eval", arguments)

    from dest3d.backends import use_backends
    from dest3d.console import print_table, progress_bar, say
    from dest3d.detector import Detector
    from dest3d.evaluation import evaluate, scored_entries
    from dest3d.tables import headline, remarks, score_tables
    from detdata import open_dataset

    detector = Detector.load(options.model, options.accelerator())
    settings = detector.card.settings
    data = open_dataset(
        options.data, up=options.up, units=options.units, frame=settings.inputs.frame
    )
    entries, notes = scored_entries(data, settings)
    for note in (*data.notes, *notes):
        say(note)

    seeds = range(options.seed, options.seed + options.trials)
    with use_backends(options.backends), progress_bar() as bar:
        task = bar.add_task("scenes", total=len(entries) * len(seeds))
        trials = [
            evaluate(
                detector, entries, seed=seed, tta=options.tta, on_scene=lambda: bar.advance(task)
            )
            for seed in seeds
        ]
    result = trials[0]
    if not result.classes:
        raise UsageError(
            f"{options.data} has no box of the model's classes ({', '.join(detector.classes)}). "
            "Give data that uses these names"
        )
    spreads = {
        k: _spread([getattr(t, k) for t in trials]) for k in ("mAP25", "mAP50") if len(trials) > 1
    }
    if options.json:
        print(json.dumps(result.plain() | ({"trials": spreads} if spreads else {}), indent=1))
        return
    print("\n".join([headline(result), *remarks(result)]))
    if spreads:
        rows = [
            [name, *(f"{100 * v:.2f}" for v in spread.values())] for name, spread in spreads.items()
        ]
        print_table(f"Over {len(trials)} draws, in %", ["", "best", "mean", "deviation"], rows)
    for table in score_tables(result):
        print_table(*table)


def _spread(scores: list[float]) -> dict[str, float]:
    return {
        "best": max(scores),
        "mean": statistics.mean(scores),
        "deviation": statistics.stdev(scores),
    }
