"""`dest3d train`."""

import argparse
import os
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import tyro

from dest3d.cli.options import parse
from dest3d.errors import UsageError
from dest3d.config.hardware import Hardware
from dest3d.config.plain import differences
from dest3d.config.presets import PRESETS
from dest3d.config.settings import Settings
from dest3d.config.toys import TRIAL_TIME, trial_of
from dest3d.training.folder import RunFolder
from dest3d.config.job import PARTS, Job, job_from, read_config, with_kinds, with_limits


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
    hardware: Annotated[Hardware, tyro.conf.arg(name="")] = Hardware()
    job: Annotated[Job, tyro.conf.arg(name="")]


def main(arguments: list[str]) -> None:
    start = _starting_job(arguments)
    options = parse(Options, "train", arguments, default=Options(job=start))
    job = options.job
    kept = replace(job, checkpointing=start.checkpointing, accumulate=start.accumulate)
    if options.resume and (changes := differences(kept.absolute(), start.absolute())):
        raise UsageError(
            f"A resumed run keeps its settings, but {changes[0]}. Leave that option out"
        )

    from dest3d.cli.backends import use_backends
    from dest3d.cli.console import results, say
    from dest3d.evaluation.tables import headline
    from dest3d.training.run import train

    # All processes run this. Only the first looks at the folder, which it is about to fill.
    is_first = all(
        os.environ.get(name, "0") == "0"
        for name in ("RANK", "LOCAL_RANK", "NODE_RANK", "SLURM_PROCID")
    )
    is_new = is_first and not options.resume
    folder = RunFolder.new(options.out, job.preset) if is_new else RunFolder(options.out or Path())
    with use_backends(options.hardware.backends, options.hardware.accelerator()):
        outcome = train(job, folder, options.hardware, options.resume)
    where = shlex.quote(str(folder.path))
    if outcome.best is None:
        if outcome.is_first_process:
            say(
                f"Stopped and saved at step {outcome.history.step}. To go "
                f"on: dest3d train --resume --out {where}"
            )
        sys.exit(128 + outcome.signal)
    if outcome.is_first_process:
        lines = [
            f"{headline(outcome.best)}   (the best validation, at "
            f"step {outcome.history.best.step})",
            f"Wrote {folder.path}: model.safetensors, last.ckpt, config.yaml, metrics.json, "
            "report.html and TensorBoard logs.",
            _what_next(job, shlex.quote(str(folder.model))),
        ]
        results.print("\n".join(lines), soft_wrap=True)


def _starting_job(arguments: list[str]) -> Job:
    """The defaults of all other options depend on a few, so those are read first."""
    parser = argparse.ArgumentParser(
        "dest3d train", add_help=False, allow_abbrev=False, usage=argparse.SUPPRESS
    )
    for name in (
        "preset",
        "data",
        "out",
        "config",
        "init",
        "epochs",
        *(f"{part}.kind" for part in PARTS),
    ):
        parser.add_argument(f"--{name}")
    parser.add_argument("--max-time", "--max_time")
    parser.add_argument("--resume", action="store_true")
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
        if preset not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}")
        settings = PRESETS[preset].settings
        if preset == "finetune":
            settings = _on_network_of(given.init, settings, arguments)
        is_trial = not given.data and not {"-h", "--help"} & set(arguments)
        job = job_from(trial_of(settings) if is_trial else settings, preset=preset)

    job = with_limits(job, {name for name, value in vars(given).items() if value})
    return with_kinds(job, {part: getattr(given, f"{part}.kind") for part in PARTS}, "--")


def _on_network_of(init: str | None, recipe: Settings, arguments: list[str]) -> Settings:
    """The recipe, for the network of the model that it starts from."""
    if init is None:
        if {"-h", "--help"} & set(arguments):
            return recipe
        raise UsageError("Fine-tuning needs a model to start from. Give --init, such as starter")
    from dest3d.model.model_file import read_model

    network = read_model(Path(init))[0].settings
    return replace(
        recipe, **vars(replace(network, rotated=None, inputs=replace(network.inputs, ceiling=None)))
    )


def _what_next(job: Job, model: str) -> str:
    predict = f"uv run dest3d predict {model} SCAN --out predictions"
    if job.data is not None or job.rooms.simulated:
        return f"Next: {predict}"
    too_short = " It is too short for the model to learn." * (job.max_time == TRIAL_TIME)
    lines = [
        f"This was only a trial on generated rooms.{too_short} Next:",
        f"  train on real scans:  uv run apps/train --preset {job.preset} --data DIR",
        f"  try it on a scan:     {predict}"
        if job.preset == "dest_tiny"
        else "  see a model learn:    uv run apps/train --preset dest_tiny",
    ]
    return "\n".join(lines)
