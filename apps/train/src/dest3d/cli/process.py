"""Settings that hold for the whole process."""

import ctypes
import logging
import os
import platform
import warnings
from functools import cache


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
