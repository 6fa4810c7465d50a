"""Mamba's two scans, for the ablations: as special cases of ours, or on the mamba-ssm package."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from torch import Tensor

from issm.ops.scan import scan

_CHUNK = 64
_theirs: tuple[Any, Any] | None = None


@contextmanager
def use_mamba_ssm() -> Iterator[None]:
    """Run the Mamba scans on mamba-ssm's GPU kernels. It is not imported otherwise."""
    global _theirs
    try:
        first = import_module("mamba_ssm.ops.selective_scan_interface").selective_scan_fn
        second = import_module("mamba_ssm.ops.triton.ssd_combined").mamba_chunk_scan_combined
    except ImportError as error:
        raise ImportError(
            f"mamba-ssm cannot be imported ({error}). Install issm[mamba], with nvcc"
        ) from error
    before, _theirs = _theirs, (first, second)
    try:
        yield
    finally:
        _theirs = before


def mamba2_scan(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor
) -> tuple[Tensor, Tensor]:
    """`issm.scan` with one step for all states: `dt` is (batch, M, H)."""
    if _theirs is not None:
        groups = B[:, :, None], C[:, :, None]
        return _theirs[1](x, dt, A, *groups, _CHUNK, initial_states=h0, return_final_states=True)
    return scan(x, dt[..., None].expand(*dt.shape, B.shape[-1]), A, B, C, h0)


def selective_scan(x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    """The first Mamba's scan, from a zero state.

    `x`, `dt` and the result are (batch, M, channels), `A` is (channels, N), `B` and `C` (batch,
    M, N).
    """
    if _theirs is not None:
        return _theirs[0](x.mT, dt.to(x.dtype).mT, A, B.mT, C.mT).mT
    # Each channel becomes a scene of its own. Its rates, which differ by state, move into dt.
    batch, M, channels = x.shape
    rates = -A[:, None]
    steps = (dt.mT[..., None] * rates).flatten(0, 1)
    writes = (B[:, None] / rates).flatten(0, 1)
    reads = C[:, None].expand(-1, channels, -1, -1).flatten(0, 1)
    h0 = x.new_zeros(batch * channels, 1, 1, A.shape[1])
    y, _ = scan(x.mT.reshape(-1, M, 1, 1), steps[:, :, None], -A.new_ones(1), writes, reads, h0)
    return y.reshape(batch, channels, M).mT
