"""Settings that hold for the whole process."""

import ctypes
import logging
import os
import platform
import warnings
from functools import cache

from dest3d.config.limits import allowed_cores, cpu_quota

_SPINS = 5000
"""Enough to bridge the gap between two of torch's operations. GNU OpenMP's own is 300,000."""


def share_cores() -> None:
    """Keep the thread pools within a container's quota, and their idle threads off the cores.

    A thread that spins beside another program takes the core from the thread that it waits for.
    The pools read these variables when NumPy and torch are imported. The user's own come first.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))
        os.environ.setdefault("KMP_BLOCKTIME", "1")  # milliseconds, for Intel's and LLVM's OpenMP
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # a power of two, in cycles
    if quota := _binding_quota():
        os.environ["OMP_NUM_THREADS"] = str(quota)


def divide_cores(processes: int) -> None:
    """Share a container's quota among a node's processes, as Lightning does a machine's cores."""
    import torch

    if quota := _binding_quota():
        torch.set_num_threads(threads := max(1, quota // processes))
        os.environ["OMP_NUM_THREADS"] = str(threads)


@cache
def _binding_quota() -> int | None:
    """None if the user chose the threads, or if the affinity mask, which the pools see, is less."""
    quota = cpu_quota()
    if quota is None or quota >= allowed_cores() or "OMP_NUM_THREADS" in os.environ:
        return None
    return quota


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, where it would hand them back to the system at once.

    Faulting the same tensors in again takes up to a third of a step on a CPU. The user's own
    MALLOC_ variables come first.
    """
    is_tuned = any(name.startswith("MALLOC_") for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(mmap_threshold, 1 << 28)


def quiet_lightning() -> None:
    """Its notices and advice are for those who write a training loop, not for those who run one."""
    import lightning  # noqa: F401  (importing it sets its loggers' levels)

    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
