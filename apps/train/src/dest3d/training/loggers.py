"""Fabric's loggers, by name."""

import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from lightning.fabric.loggers import CSVLogger, Logger, TensorBoardLogger

from dest3d.errors import UsageError

MakeLogger = Callable[[Path, int], Logger]
"""From the run folder, and the step that the run starts or resumes at."""

_NAMED: dict[str, MakeLogger] = {
    "tensorboard": lambda folder, step: TensorBoardLogger(
        folder, "tensorboard", version="", purge_step=step + 1 if step else 0
    ),
    # Each start gets a new version, since this logger would delete the rows of the last.
    "csv": lambda folder, step: CSVLogger(folder, "csv"),
}


def logger_makers(choices: Sequence[str | Logger]) -> list[MakeLogger]:
    """Each choice is a logger, `tensorboard`, `csv`, or a logger class's full name."""
    return [_NAMED.get(str(choice)) or partial(_other, _imported(choice)) for choice in choices]


def _imported(choice: str | Logger) -> Logger | Callable[[], Logger]:
    try:
        return pkgutil.resolve_name(choice) if isinstance(choice, str) else choice
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(
            f"There is no logger {choice!r} ({error}). Give tensorboard, csv, or the full name of "
            "an installed class, such as lightning.pytorch.loggers.WandbLogger"
        ) from error


def _other(logger: Logger | Callable[[], Logger], folder: Path, step: int) -> Logger:
    try:
        return logger() if callable(logger) else logger
    except (ImportError, TypeError) as error:
        raise UsageError(
            f"The logger cannot be made without arguments ({error}). Install what it needs, or "
            "name a function that returns it"
        ) from error
