"""Mamba's two scans, for the ablations: as special cases of ours, or on the mamba-ssm package."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from torch import Tensor

from issm.ops.scan import scan

_CHUNK = 64


def mamba2_scan(kernel: str) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return a function like `issm.scan`, but with one step for all states: `dt` is (batch, M, H)."""
    if kernel == "issm":
        return _mamba2
    return partial(_their_mamba2, _theirs("triton.ssd_combined").mamba_chunk_scan_combined)


def selective_scan(kernel: str) -> Callable[..., Tensor]:
    """Return the first Mamba's scan `(x, dt, A, B, C) -> y`, which starts from a zero state.

    `x`, `dt` and `y` are (batch, M, channels), `A` is (channels, N), `B` and `C` (batch, M, N).
    """
    if kernel == "issm":
        return _selective
    return partial(_their_selective, _theirs("selective_scan_interface").selective_scan_fn)


def _mamba2(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor
) -> tuple[Tensor, Tensor]:
    return scan(x, dt[..., None].expand(*dt.shape, B.shape[-1]), A, B, C, h0)


def _selective(x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    # Each channel becomes a scene of its own. Its rates, which differ by state, move into dt.
    batch, M, channels = x.shape
    rates = -A[:, None]
    steps = (dt.mT[..., None] * rates).flatten(0, 1)
    writes = (B[:, None] / rates).flatten(0, 1)
    reads = C[:, None].expand(-1, channels, -1, -1).flatten(0, 1)
    h0 = x.new_zeros(batch * channels, 1, 1, A.shape[1])
    y, _ = scan(x.mT.reshape(-1, M, 1, 1), steps[:, :, None], -A.new_ones(1), writes, reads, h0)
    return y.reshape(batch, channels, M).mT


def _their_mamba2(
    function: Any, x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor
) -> tuple[Tensor, Tensor]:
    groups = B[:, :, None], C[:, :, None]
    return function(x, dt, A, *groups, _CHUNK, initial_states=h0, return_final_states=True)


def _their_selective(
    function: Any, x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor
) -> Tensor:
    return function(x.mT, dt.to(x.dtype).mT, A, B.mT, C.mT).mT


def _theirs(module: str) -> Any:
    try:
        return import_module(f"mamba_ssm.ops.{module}")
    except ImportError as error:
        raise ImportError(
            f"mamba-ssm cannot be imported ({error}). Install issm[mamba], which needs nvcc, "
            "or set mamba_kernel to issm"
        ) from error
