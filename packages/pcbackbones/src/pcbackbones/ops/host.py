"""What the CPU kernels share."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Job = TypeVar("Job")

jit = njit(cache=True, nogil=True, error_model="numpy")


def require_finite(points: torch.Tensor) -> None:
    """A grid cell computed from anything else would index out of bounds."""
    if not np.isfinite(points.numpy()).all():
        raise ValueError("points must be finite")


def for_each(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Share jobs among as many threads as torch uses, the caller's included.

    Numba's own `parallel=True` aborts in forked loader workers and resets torch's thread count.
    """
    waiting = iter(jobs)

    def drain() -> None:
        for job in waiting:
            work(job)

    count = min(torch.get_num_threads(), len(jobs)) - 1
    helpers = [_pool(os.getpid()).submit(drain) for _ in range(count)]
    drain()
    for helper in helpers:
        helper.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "pcbackbones")
