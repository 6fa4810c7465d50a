"""`dest3d eval`."""

import json
import statistics
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from dest3d.cli.options import parse
from dest3d.errors import UsageError
from dest3d.config.hardware import Inference, products_in, require_precision
from dest3d.cli.process import quiet_lightning
from dest3d.config.settings import ModelSettings
from dest3d.training.folder import RunFolder
from dest3d.config.job import read_config
from detdata.settings import FileSettings

if TYPE_CHECKING:
    from detdata import Dataset


@dataclass(frozen=True, kw_only=True)
class Options(FileSettings, Inference):
    """Score a model on a data set's validation scans."""

    model: Positional[Path]
    """A model file, a run folder, or starter."""
    data: Path | None = None
    """Labelled scans, ScanNet or SUN RGB-D. For a run folder, by default the run's own data."""
    trials: int = 1
    """Repeat with this many draws of the points, and give the best, the mean and the spread."""
    seed: int = 0
    """Of the first draw."""
    tta: bool = False
    """Pool the boxes of each scan's four mirror images."""
    json: bool = False
    devices: int = 1
    """GPUs, or processes on a CPU, that share the scans."""

    def __post_init__(self) -> None:
        if min(self.trials, self.devices) < 1 or self.seed < 0:
            raise ValueError("trials and devices must be at least 1, and seed at least 0")


def main(arguments: list[str]) -> None:
    options = parse(Options, "eval", arguments)

    from dest3d.cli.backends import use_backends
    from dest3d.cli.console import print_table, progress_bar, say
    from dest3d.model.detector import Detector
    from dest3d.evaluation.scoring import evaluate
    from dest3d.evaluation.splits import unseen_entries
    from dest3d.evaluation.tables import headline, remarks, score_tables

    accelerator = options.accelerator()
    require_precision(options.precision, accelerator)
    device, is_first = _launch(options)
    detector = Detector.load(options.model, device)
    data, notes = _data(options, detector.card.settings)
    entries, remarks_on_split = unseen_entries(data.val, detector.card)
    for note in (notes + remarks_on_split) * is_first:
        say(note)

    seeds = range(options.seed, options.seed + options.trials)
    with (
        use_backends(options.backends, accelerator),
        products_in(options.precision),
        progress_bar(is_first) as bar,
    ):
        task = bar.add_task("scenes", total=len(entries[:: options.devices]) * len(seeds))
        trials = [
            evaluate(
                detector, entries, seed=seed, tta=options.tta, on_scene=lambda: bar.advance(task)
            )
            for seed in seeds
        ]
    if not is_first:
        return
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


def _data(options: Options, settings: ModelSettings) -> tuple["Dataset", list[str]]:
    """The data set, with the scenes to score as its `val`, and what the user should know of it."""
    from dest3d.evaluation.splits import scored_entries, shortfalls
    from detdata import generated_rooms, open_dataset
    from detdata.placing import as_room, require_plausible

    stated: FileSettings = options
    folder, config = options.data, RunFolder(options.model).config
    if folder is None:
        if not config.exists():
            raise UsageError(f"{options.model} is not a run folder, so it needs --data")
        stated = job = read_config(config)
        if job.data is None:
            return generated_rooms(job.rooms), ["These scores are on generated rooms"]
        folder = job.data
    data = open_dataset(folder, stated, settings.inputs.frame)
    entries, notes = scored_entries(data, settings)
    require_plausible(entries[0].load(), entries[0].source, data, stated)
    if (data.frame, settings.inputs.frame) == ("camera", "room"):
        entries = [replace(entry, load=partial(as_room, entry)) for entry in entries]
    return replace(data, val=entries), [
        *data.notes,
        *notes,
        *shortfalls(data, settings, training=False),
    ]


def _launch(options: Options) -> tuple[str, bool]:
    """Start any other processes. Returns this one's device, and whether it is the first."""
    if options.devices == 1:
        return options.accelerator(), True
    from lightning import Fabric

    quiet_lightning()
    fabric = Fabric(
        accelerator=options.accelerator(options.devices), devices=options.devices, strategy="ddp"
    )
    fabric.launch()
    return str(fabric.device), fabric.is_global_zero


def _spread(scores: list[float]) -> dict[str, float]:
    return {
        "best": max(scores),
        "mean": statistics.mean(scores),
        "deviation": statistics.stdev(scores),
    }
