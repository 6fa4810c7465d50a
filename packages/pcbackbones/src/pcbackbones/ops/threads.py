"""Running kernels on torch's threads.

Those spin for milliseconds after each torch operation, so threads of our own would have to fight
them for the cores. Numba's `parallel=True` is no help: it aborts in forked loader workers, and
resets torch's thread count.
"""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_openmp = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def for_each[Job](work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Share jobs, which must release the GIL, among as many threads as torch uses."""
    threads, waiting, errors = torch.get_num_threads(), iter(jobs), list[BaseException]()

    def drain(_: object) -> None:
        try:
            for job in waiting:
                work(job)
        except BaseException as error:  # it cannot cross OpenMP's C frames
            errors.append(error)

    if min(threads, len(jobs)) <= 1:
        drain(None)
    elif _openmp is not None:
        _openmp(_Callback(drain), None, threads, 0)
    else:  # this torch's OpenMP has no such entry, as on Windows
        with ThreadPoolExecutor(threads) as pool:
            pool.map(drain, range(threads))
    if errors:
        raise errors[0]
