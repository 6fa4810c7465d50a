"""`dest3d eval`."""

import json
import math
import statistics
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from dest3d.cli.options import parse
from dest3d.cli.process import quiet_lightning
from dest3d.config.hardware import Inference, products_in, require_precision
from dest3d.config.job import read_config
from dest3d.errors import UsageError
from dest3d.training.folder import RunFolder
from detdata.settings import FileSettings

if TYPE_CHECKING:
    from dest3d.evaluation.scoring import Evaluation
    from detdata import Dataset


@dataclass(frozen=True, kw_only=True)
class Options(FileSettings, Inference):
    """Score a model, or any method's predictions, on a data set's validation scans."""

    model: Positional[Path | None] = None
    """A model file, a run folder, or starter."""
    data: Path | None = None
    """Labelled scans, ScanNet or SUN RGB-D. For a run folder, by default the run's own data."""
    predictions: Path | None = None
    """In place of a model: a folder with a label file for each scan, whose boxes have scores."""
    min_score: float | None = None
    """From which mistakes, precision and recall are counted. By default that with the best F1."""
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
        if not math.isfinite(self.min_score or 0):
            raise ValueError("--min-score must be a number")
        if (self.model is None) == (self.predictions is None):
            raise ValueError("give either a model or --predictions")
        if self.predictions and (self.tta or self.seed or max(self.trials, self.devices) > 1):
            raise ValueError("--trials, --seed, --tta and --devices need a model. Leave them out")


def main(arguments: list[str]) -> None:
    options = parse(Options, "eval", arguments)
    if options.model:
        _score_model(options.model, options)
    elif options.predictions:
        _score_files(options.predictions, options)


def _score_files(folder: Path, options: Options) -> None:
    from dest3d import evaluate_predictions
    from dest3d.cli.console import say

    if options.data is None:
        raise UsageError("--predictions needs --data, the folder of labelled scans")
    result = evaluate_predictions(
        folder, options.data, min_score=options.min_score, files=options, warn=say
    )
    _show([result], options.json)


def _score_model(model: Path, options: Options) -> None:
    from dest3d import Detector, evaluate
    from dest3d.cli.backends import use_backends
    from dest3d.cli.console import progress_bar, say

    accelerator = options.accelerator(options.devices)
    require_precision(options.precision, accelerator)
    data, files = _data(model, options)
    device, is_first = _launch(options, accelerator)
    detector = Detector.load(model, device, options.precision)

    @cache  # every trial has the same to say
    def warn(note: str) -> None:
        if is_first:
            say(note)

    if not isinstance(data, Path):
        warn("These scores are on generated rooms")
    with (
        use_backends(options.backends, accelerator),
        products_in(options.precision),
        progress_bar(is_first) as bar,
    ):
        track = partial(bar.track, description="scenes")
        score = partial(evaluate, detector, data, files=files, warn=warn, track=track)
        trials = [
            score(seed=seed, tta=options.tta, min_score=options.min_score)
            for seed in range(options.seed, options.seed + options.trials)
        ]
    if is_first:
        _show(trials, options.json)


def _show(trials: list["Evaluation"], as_json: bool) -> None:
    """The first trial in full, and the spread of all."""
    from dest3d.cli.console import print_table
    from dest3d.evaluation.tables import headline, remarks, score_tables

    result = trials[0]
    spreads = {
        k: _spread([getattr(t, k) for t in trials]) for k in ("mAP25", "mAP50") if len(trials) > 1
    }
    if as_json:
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


def _data(model: Path, options: Options) -> tuple["Path | Dataset", FileSettings]:
    """What to score on, and how to read its files: as the options say, or else as the run did."""
    from detdata import generated_rooms

    if options.data is not None:
        return options.data, options
    folder = RunFolder(model)
    if not folder.config.exists():
        raise UsageError(f"{model} is not a run folder, so it needs --data")
    if folder.record().get("from_python"):
        raise UsageError(f"{model} was trained on a Dataset in Python, so it needs --data")
    job = read_config(folder.config)
    return job.data or generated_rooms(job.rooms), job


def _launch(options: Options, accelerator: str) -> tuple[str, bool]:
    """Start any other processes. Returns this one's device, and whether it is the first."""
    if options.devices == 1:
        return accelerator, True
    from dest3d.cli.launch import new_fabric

    quiet_lightning()
    fabric = new_fabric(accelerator, options.devices)
    fabric.launch()
    return str(fabric.device), fabric.is_global_zero


def _spread(scores: list[float]) -> dict[str, float]:
    return {
        "best": max(scores),
        "mean": statistics.mean(scores),
        "deviation": statistics.stdev(scores),
    }
