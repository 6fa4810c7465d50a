"""Ball query in Triton: a few centres a program, which stops once their balls are full."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCKS = {"BC": 4, "BN": 256}


@triton.jit
def squared_distances(
    centers_at: tl.tensor, xyz_at: tl.tensor, N: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    """(centres, points), from centres in rows of three and points in three rows of N."""
    dx = tl.load(centers_at)[:, None] - tl.load(xyz_at, inside, other=0.0)[None, :]
    dy = tl.load(centers_at + 1)[:, None] - tl.load(xyz_at + N, inside, other=0.0)[None, :]
    dz = tl.load(centers_at + 2)[:, None] - tl.load(xyz_at + 2 * N, inside, other=0.0)[None, :]
    return tl.where(inside[None, :], dx * dx + dy * dy + dz * dz, float("inf"))


@triton.jit(do_not_specialize=["M", "N", "count"])
def query_kernel(
    centers_ptr: tl.tensor,
    xyz_ptr: tl.tensor,
    out_ptr: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    squared: tl.tensor,
    count: tl.tensor,
    BC: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    cloud = tl.program_id(1).to(tl.int64)
    c = tl.program_id(0) * BC + tl.arange(0, BC)
    row = cloud * M + tl.minimum(c, M - 1)
    filled = tl.where(c < M, 0, count)
    start = 0
    while (start < N) & (tl.min(filled, 0) < count):
        i = start + tl.arange(0, BN)
        near = (
            squared_distances(centers_ptr + row * 3, xyz_ptr + cloud * 3 * N + i, N, i < N)
            < squared
        )
        slot = filled[:, None] + tl.cumsum(near.to(tl.int32), 1) - 1
        tl.store(out_ptr + row[:, None] * count + slot, i[None, :], near & (slot < count))
        filled += tl.sum(near.to(tl.int32), 1)
        start += BN


def query(centers: Tensor, points: Tensor, squared: float, count: int) -> Tensor:
    (batch, M, _), N = centers.shape, points.shape[1]
    out = centers.new_zeros(batch, M, count, dtype=torch.int64)
    with torch.cuda.device_of(points):
        query_kernel[triton.cdiv(M, BLOCKS["BC"]), batch](
            centers,
            points.mT.contiguous(),
            out,
            M,
            N,
            squared,
            count,
            **BLOCKS,
            enable_fp_fusion=False,
        )
    return torch.maximum(out, out[..., :1])  # hits ascend, so this changes only the spare slots
