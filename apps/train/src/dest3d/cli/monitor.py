"""A run in a terminal or a log: its progress, and Ctrl-C."""

import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.progress import Progress
from torch import distributed

from dest3d.cli.console import messages, say
from dest3d.training.history import History
from dest3d.training.monitor import Monitor


class ConsoleMonitor(Monitor):
    def __init__(self, bar: Progress, backends: Sequence[str]) -> None:
        self.bar, self.backends = bar, backends
        self.signal: int = signal.SIGTERM
        """What stopped the run. A process may also be stopped by another's signal."""
        self.outcome: tuple[Path, History] | None = None
        """In the first process, once the run has ended."""

    def say(self, text: str) -> None:
        say(text)

    def warn(self, text: str) -> None:
        say(text)

    def track[Item](self, items: Sequence[Item], description: str) -> Iterable[Item]:
        task = self.bar.add_task(description)
        yield from self.bar.track(items, task_id=task)
        self.bar.remove_task(task)

    @contextmanager
    def training(self) -> Iterator[None]:
        self._task = self.bar.add_task("first step", total=1)
        before = {n: signal.signal(n, self._on_signal) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def step(self, progress: float, status: str) -> None:
        self.bar.update(self._task, completed=progress, description=status)
        if not messages.is_terminal:
            super().step(progress, status)

    def finished(self, folder: Path, history: History) -> None:
        self.outcome = folder, history

    def _on_signal(self, number: int, _: object) -> None:
        """Finish the step and save. A second Ctrl-C does not wait."""
        self.signal, self.should_stop = number, True
        if not distributed.is_initialized():  # with several processes, each is told more than once
            signal.signal(signal.SIGINT, signal.default_int_handler)
