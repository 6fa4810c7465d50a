"""How a run tells of its progress, and how it is asked to stop."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from dest3d.training.history import History

_LOG = logging.getLogger("dest3d")
_LINE_EVERY = 20
"""Seconds."""


class Stopped(Exception):
    """A run was asked to stop, and has saved all that it needs to resume."""

    def __init__(self, folder: Path, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}")
        self.folder, self.step = folder, step


class Monitor:
    """Writes to the logger `dest3d`. A subclass may show progress in any other way."""

    should_stop = False
    """Set it, from any thread, and the run ends its step, saves, and raises `Stopped`."""

    backends: Sequence[str] = ()
    """The other packages' kernels that the caller has turned on, for the run's record."""

    _line_at = -math.inf

    def say(self, text: str) -> None:
        _LOG.info(text)

    def warn(self, text: str) -> None:
        _LOG.warning(text)

    def track[Item](self, items: Sequence[Item], description: str) -> Iterable[Item]:
        """Wraps work that takes a while, such as the scenes of a validation."""
        return items

    def training(self) -> AbstractContextManager[object]:
        """Stands around the training loop, in every process."""
        return nullcontext()

    def step(self, progress: float, status: str) -> None:
        """Is called after each step, with the share of the run that is done."""
        if time.monotonic() > self._line_at + _LINE_EVERY:
            self._line_at = time.monotonic()
            self.say(f"{progress:4.0%} {status}")

    def finished(self, folder: Path, history: History) -> None:
        self.say(f"Wrote {folder}, with the weights of step {history.best.step}")
