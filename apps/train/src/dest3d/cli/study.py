"""`dest3d study`."""

import contextlib
import io
import shlex
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from dest3d import cli
from dest3d.cli.options import parse
from dest3d.config.job import Job, read_config, write_config
from dest3d.config.serialization import differences
from dest3d.errors import UsageError
from dest3d.studies.outputs import RESULTS, Outputs
from dest3d.studies.plan import BUILT_IN, read_study, rows_of
from dest3d.training.folder import RunFolder
from detdata.files import write_text


@dataclass(frozen=True, kw_only=True)
class Options:
    """Run a grid of settings and seeds, and make one table and plot. Finished runs are skipped."""

    name: Annotated[Positional[str], arg(help=f"A YAML file, or one of {', '.join(BUILT_IN)}.")]
    data: Path | None = None
    """Without it, generated rooms."""
    out: Path | None = None
    """By default runs/<name>."""
    set: tuple[str, ...] = ()
    """Settings for all runs, such as epochs=50 precision=bf16."""
    seeds: tuple[int, ...] = ()
    """In place of the study's own."""
    pretrained: Path | None = None
    """The GroupFree model whose backbone the fusion modes start from."""
    devices: int = 1
    """GPUs, or processes on a CPU, for each run."""
    toy: bool = False
    """Shrink every run to a second, to try the study out."""
    dry_run: bool = False
    """Only print each unfinished run's command, for a scheduler. Run again to collect results."""
    overwrite: bool = False
    """Replace the table and plot in --out even if they were edited, or are not from this study."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "study", arguments)

    from dest3d.cli.console import say

    study, source = read_study(options.name)
    study = replace(
        study, title=study.title or source.stem, seeds=list(options.seeds) or study.seeds
    )
    rows = rows_of(study, source, _overrides(options), options.pretrained, options.toy)
    out = options.out or Path("runs", f"{source.stem}-toy" if options.toy else source.stem)
    runs = {out / name: job for row in rows for name, job in row.runs.items()}
    outputs = Outputs(out, options.overwrite)
    if not options.dry_run:
        outputs.require_replaceable(RESULTS)
    new = {_config_of(run): job for run, job in runs.items() if not RunFolder(run).config.exists()}
    with outputs.replacing([config.name for config in new]):
        for config, job in new.items():
            write_config(config, job, {})
    steps = {
        path: _steps(RunFolder(path), job, study.trials, options.devices)
        for path, job in runs.items()
    }

    for number, (path, commands) in enumerate(steps.items(), 1):
        if options.dry_run and commands:
            print(" && ".join(_shell(*command) for command in commands))
        elif commands:
            say(f"Run {number} of {len(runs)}: {path}")
            for command in commands:
                _run(*command, apart=options.devices > 1)
    if not options.dry_run:
        from dest3d.studies.summary import summarize

        with outputs.replacing(RESULTS):
            table = summarize(study, rows, out, is_full_size=not options.toy)
        print(f"{table}\nWrote table.md, table.csv and plot.html in {out}")


def _config_of(run: Path) -> Path:
    """What a run starts from. It lies beside the run's folder, which must be empty."""
    return run.with_name(f"{run.name}.yaml")


def _overrides(options: Options) -> dict[str, Any]:
    import yaml

    overrides: dict[str, Any] = {"data": options.data.absolute()} if options.data else {}
    for name, equals, value in (entry.partition("=") for entry in options.set):
        try:
            overrides[name] = yaml.safe_load(value if equals else "[")
        except yaml.YAMLError as error:
            raise UsageError(f"--set takes name=value, not {name + equals + value!r}") from error
    return overrides


def _steps(
    folder: RunFolder, job: Job, trials: int, devices: int
) -> list[tuple[list[str], Path | None]]:
    """The commands that a run still needs, each with the file that takes its output."""
    steps: list[tuple[list[str], Path | None]] = []
    config, more = _config_of(folder.path), ["--devices", str(devices)]
    if changes := differences(job.absolute(), read_config(config)):
        raise UsageError(
            f"{folder.path} was run with other settings: now {changes[0]}. Choose another --out"
        )
    if not folder.metrics.exists():
        start = ["--resume"] if folder.config.exists() else ["--config", str(config)]
        steps.append((["train", *start, "--out", str(folder.path), *more], None))
    scores = folder.path / "trials.json"
    if trials > 1 and not (scores.exists() and scores.stat().st_size):
        steps.append((["eval", str(folder.path), "--trials", str(trials), "--json", *more], scores))
    return steps


def _shell(command: list[str], output: Path | None) -> str:
    return shlex.join(["dest3d", *command]) + (f" > {shlex.quote(str(output))}" if output else "")


def _run(command: list[str], output: Path | None, apart: bool) -> None:
    """Several devices need a process apart: Lightning starts the others by its command line."""
    if apart:
        done = subprocess.run(
            [sys.executable, "-m", "dest3d", *command], stdout=subprocess.PIPE, text=True
        )
        if done.returncode:
            sys.exit(done.returncode)
        text = done.stdout
    else:
        with contextlib.redirect_stdout(io.StringIO()) as captured:
            cli.main(command)
        text = captured.getvalue()
    if output:
        write_text(output, text)
