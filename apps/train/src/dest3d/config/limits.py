"""The cores and memory that this process really has: a container may give less than its machine."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The lower of the affinity mask and the CPU quota."""
    return min(allowed_cores(), cpu_quota() or allowed_cores())


def allowed_cores() -> int:
    """Those of the affinity mask."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_quota() -> int | None:
    """Whole cores, and at least one. None if there is no quota."""
    limits = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((max(1, quota // period) for quota, period in limits), default=None)


def memory_quota() -> float:
    """Bytes. Infinite if there is no quota."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min((size for (size,) in limits), default=math.inf)


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in some files of each control group that sets them, from ours up to the root.

    Version 2 has one tree, whose `controller` is "". No limit reads as `max` or -1.
    """
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller not in controllers.split(","):
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            try:
                texts = [(_CGROUPS / controller / group / name).read_text() for name in names]
            except OSError:  # a container sees its own group as the root
                continue
            words = " ".join(texts).split()
            if words and all(map(str.isdigit, words)):
                yield list(map(int, words))
