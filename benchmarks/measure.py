"""Timing two things against each other."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import torch


class Case(NamedTuple):
    name: str
    ours: Callable[[], object]
    other_name: str
    other: Callable[[], object] | float | None
    """Work to time, or a floor in milliseconds. None where the peer is not installed."""
    most: float
    """The target: our time over the other's."""


class Result(NamedTuple):
    name: str
    milliseconds: float
    other_name: str
    other_milliseconds: float | None
    ratio: float | None
    target: float


def milliseconds(work: Callable[[], object], budget: float = 1.5) -> float:
    """The median of at least three runs, after one that warms up."""
    work()
    times: list[float] = []
    while len(times) < 3 or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * median(times)


def measure(case: Case) -> Result:
    ours, other = (
        milliseconds(case.ours),
        milliseconds(case.other) if callable(case.other) else case.other,
    )
    return Result(case.name, ours, case.other_name, other, other and ours / other, case.most)


def forward(work: Callable[[], object]) -> Callable[[], object]:
    return torch.no_grad()(work)


def with_backward(work: Callable[[], object]) -> Callable[[], None]:
    def run() -> None:
        outputs = work()
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        torch.autograd.backward(outputs, [output.detach() for output in outputs])

    return run
