"""Results go to standard output, and progress to standard error. Neither reads markup in names."""

import sys
from collections.abc import Sequence

from rich import box, progress
from rich.console import Console
from rich.table import Table

results = Console(
    markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200
)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str) -> None:
    messages.print(text, soft_wrap=True)


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    results.print(f"\n{title}", table, sep="\n")


def progress_bar(enabled: bool = True) -> progress.Progress:
    """It shows only in a terminal."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=messages,
        transient=True,
        redirect_stdout=False,
        disable=not (enabled and messages.is_terminal),
    )
