"""`dest3d train`."""

import argparse
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from dest3d.cli.options import parse
from dest3d.config.hardware import Hardware
from dest3d.config.job import Job, read_config, resolve
from dest3d.config.parts import ROLES
from dest3d.config.settings import LENGTHS
from dest3d.config.toys import TRIAL_TIME, trial_of
from dest3d.errors import UsageError
from dest3d.training.folder import RunFolder


@dataclass(frozen=True, kw_only=True)
class Options:
    """Train a detector. Every setting of the preset is an option, shown here with its value.

    --backbone.kind, --head.kind and --decoder.kind swap a part for another.
    """

    out: Path | None = None
    """The run folder. By default a new one under runs/."""
    resume: bool = False
    """Continue the run in --out."""
    config: Path | None = None
    """Start from the settings of a config.yaml, in place of a preset's."""
    loggers: tuple[str, ...] = ("tensorboard",)
    """Any of tensorboard, csv, and the full name of a Lightning logger's class."""
    hardware: Annotated[Hardware, tyro.conf.arg(name="")] = Hardware()
    job: Annotated[Job, tyro.conf.arg(name="")]


def main(arguments: list[str]) -> None:
    options = parse(Options, "train", arguments, default=Options(job=_starting_job(arguments)))
    hardware = options.hardware

    from dest3d import Stopped, train
    from dest3d.cli.backends import use_backends
    from dest3d.cli.console import progress_bar, results, say
    from dest3d.cli.launch import new_fabric
    from dest3d.cli.monitor import ConsoleMonitor
    from dest3d.cli.process import quiet_lightning
    from dest3d.evaluation.tables import headline

    quiet_lightning()
    accelerator = hardware.accelerator(hardware.devices)
    fabric = new_fabric(accelerator, hardware.devices, hardware.nodes)
    monitor = ConsoleMonitor(progress_bar(fabric.local_rank == 0), hardware.backends)
    try:
        with use_backends(hardware.backends, accelerator), monitor.bar:
            train(
                options.job,
                out=options.out,
                resume=options.resume,
                device=fabric,
                workers=hardware.workers,
                loggers=options.loggers,
                monitor=monitor,
            )
    except Stopped as stopped:
        if fabric.is_global_zero:
            say(f"{stopped}. To go on: dest3d train --resume --out {_quoted(stopped.folder)}")
        sys.exit(128 + monitor.signal)
    if monitor.outcome:
        folder, history = monitor.outcome
        lines = [
            f"{headline(history.best)}   (the best validation, at step {history.best.step})",
            f"Wrote {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}.",
            _what_next(options.job, _quoted(RunFolder(folder).model)),
        ]
        results.print("\n".join(lines), soft_wrap=True)


def _starting_job(arguments: list[str]) -> Job:
    """The defaults of all other options depend on a few, so those are read first."""
    parser = argparse.ArgumentParser(
        "dest3d train", add_help=False, allow_abbrev=False, usage=argparse.SUPPRESS
    )
    kinds = [f"{role}.kind" for role in ROLES]
    for name in ("preset", "data", "out", "config", "init", "epochs", "steps", *kinds):
        parser.add_argument(f"--{name}")
    parser.add_argument("--max-time", "--max_time")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("-h", "--help", action="store_true")
    given = parser.parse_known_args(arguments)[0]

    if given.resume:
        if not given.out or not RunFolder(Path(given.out)).config.exists():
            raise UsageError(f"--resume needs --out with a run folder, and {given.out} is none")
        return read_config(RunFolder(Path(given.out)).config)
    if given.config:
        job = read_config(Path(given.config))
        if given.preset not in (None, job.preset):
            raise UsageError(f"{given.config} is for {job.preset}. Leave out --preset")
    else:
        preset = given.preset or ("finetune" if given.init else Job.preset)
        job = resolve({"preset": preset, "init": given.init}, "--preset")
        if not given.data and not given.help:
            job = trial_of(job)
    stated = {name: getattr(given, name) for name in (*LENGTHS, *kinds)}
    changes = {name: None if text == "None" else text for name, text in stated.items() if text}
    return resolve(changes, "The options", job)


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _what_next(job: Job, model: str) -> str:
    predict = f"uv run dest3d predict {model} SCAN --out predictions"
    if job.data is not None or job.rooms.simulated:
        return f"Next: {predict}"
    too_short = " It is too short for the model to learn." if job.max_time == TRIAL_TIME else ""
    lines = [
        f"This was only a trial on generated rooms.{too_short} Next:",
        f"  train on real scans:  uv run apps/train --preset {job.preset} --data DIR",
        f"  try it on a scan:     {predict}"
        if job.preset == "dest_tiny"
        else "  see a model learn:    uv run apps/train --preset dest_tiny",
    ]
    return "\n".join(lines)
