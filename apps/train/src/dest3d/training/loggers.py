"""Fabric's loggers, by name."""

import pkgutil
from collections.abc import Callable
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


def logger_maker(choice: str | Logger) -> MakeLogger:
    """For a logger, `tensorboard`, `csv`, or the full name of a logger's class or function."""
    if not isinstance(choice, str):
        return lambda *_: choice
    if choice in _NAMED:
        return _NAMED[choice]
    try:
        logger = pkgutil.resolve_name(choice)()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UsageError(
            f"There is no logger {choice!r} that can be made without arguments ({error}). Give "
            "tensorboard, csv, or a full name such as lightning.pytorch.loggers.WandbLogger"
        ) from error
    return logger_maker(logger)
