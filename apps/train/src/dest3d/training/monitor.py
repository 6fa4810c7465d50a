"""Showing progress: a bar in a terminal, a line now and then in a log, and TensorBoard."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from dest3d.cli.console import messages, progress_bar, say
from dest3d.evaluation.scoring import Evaluation
from dest3d.evaluation.tables import headline
from dest3d.training.module import Training

_LINE_EVERY = 20
"""Seconds."""


class Monitor:
    """With no folder for `logs` it is silent, as all processes but the first are."""

    def __init__(self, training: Training, logs: Path | None) -> None:
        self.history, self.schedule = training.history, training.schedule
        self.board = None if logs is None else SummaryWriter(logs, purge_step=self.history.step + 1)
        self.bar = progress_bar(enabled=logs is not None)
        self.task = self.bar.add_task("first step", total=1)
        self.bar.start()
        self._line_at = -float("inf")

    def step(self, step: int, losses: dict[str, float]) -> None:
        if self.board is None:
            return
        progress = self.schedule.progress(self.history)
        epoch = 1 + (step - 1) // self.schedule.steps_per_epoch
        status = f"epoch {epoch}, step {step}, loss {losses['total']:.2f}"
        self.bar.update(self.task, completed=progress, description=status)
        if not messages.is_terminal and time.monotonic() > self._line_at + _LINE_EVERY:
            self._line_at = time.monotonic()
            say(f"{progress:4.0%} {status}")
        if step < 100 or step % 10 == 0:
            for name, value in losses.items():
                self.board.add_scalar(f"loss/{name}", value, step)

    @contextmanager
    def validating(self, scenes: int) -> Iterator[Callable[[], None]]:
        task = self.bar.add_task("validation", total=scenes)
        yield lambda: self.bar.advance(task)
        self.bar.remove_task(task)

    def validated(self, result: Evaluation) -> None:
        if self.board is not None:
            say(f"step {self.history.step}: validation {headline(result)}")
            self.board.add_scalar("validation/mAP25", result.mAP25, self.history.step)
            self.board.add_scalar("validation/mAP50", result.mAP50, self.history.step)

    def close(self) -> None:
        self.bar.stop()
        if self.board is not None:
            self.board.close()
