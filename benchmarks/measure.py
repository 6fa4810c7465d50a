"""Timing two things against each other."""

import ctypes
import platform
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch

Work = Callable[[], object]

_SECONDS = 1.5
"""Spent on each side of a comparison, unless three runs take longer."""


class Row(NamedTuple):
    name: str
    value: float
    megabytes: float | None = None
    """The peak of memory that one run adds."""
    against: str = ""
    other: float | None = None
    """None where the peer cannot be imported."""
    target: float | None = None
    """The most that `ratio` should be."""
    unit: str = "ms"

    @property
    def ratio(self) -> float | None:
        return self.other and self.value / self.other


def _timed(work: Work) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def milliseconds(*works: Work) -> list[float]:
    """Medians after a warm-up. The works take turns, so that a slow spell hits them alike."""
    for work in works:
        _timed(work)
    times: list[list[float]] = [[] for _ in works]
    for _ in range(3):
        for work, own in zip(works, times, strict=True):
            turn = [_timed(work)]
            while sum(turn) < 1000 * _SECONDS / 3 and len(turn) < 100:
                turn.append(_timed(work))
            own += turn
    return list(map(median, times))


def peak_megabytes(work: Work) -> float | None:
    """On the GPU if one is in use. Else of the process, which only Linux can tell."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 1e6
    if platform.libc_ver()[0] != "glibc":
        return None
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _high_water_mark()
    work()
    return _high_water_mark() - before


def _high_water_mark() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def compare(
    name: str,
    ours: Work,
    against: str = "",
    other: Work | float | None = None,
    target: float | None = None,
) -> Row:
    """`other` is work to time, or milliseconds. A peer that fails is reported, not fatal."""
    if callable(other):
        try:
            other()
        except Exception as error:
            traceback.print_exc(limit=-2)
            against, other = f"{against}, which failed with {type(error).__name__}", None
    value, other = milliseconds(ours, other) if callable(other) else (*milliseconds(ours), other)
    return Row(name, value, peak_megabytes(ours), against, other, target)


@contextmanager
def threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def forward(work: Work | None) -> Work | None:
    return work and torch.no_grad()(work)


def with_backward(work: Work | None, inputs: Sequence[torch.Tensor]) -> Work | None:
    def run() -> None:
        outputs = work()
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        given = [output.detach() for output in outputs]
        torch.autograd.grad(outputs, inputs, given, allow_unused=True)

    return work and run
