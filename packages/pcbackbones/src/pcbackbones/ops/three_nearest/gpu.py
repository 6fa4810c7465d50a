"""The three nearest points in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcbackbones.ops.ball_query.gpu import squared_distances

BLOCKS = {"BT": 8, "BN": 128}


@triton.jit(do_not_specialize=["M", "N"])
def nearest_kernel(
    targets_ptr: tl.tensor,
    xyz_ptr: tl.tensor,
    squared_ptr: tl.tensor,
    index_ptr: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    BT: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    cloud = tl.program_id(1).to(tl.int64)
    t = tl.program_id(0) * BT + tl.arange(0, BT)
    at = (cloud * M + tl.minimum(t, M - 1)) * 3
    # A key is a distance's bits, then an index. Each lane keeps its own least three.
    none = tl.full((BT, BN), 0x7F800000 << 32, tl.int64)
    first, second, third = none, none, none
    start = 0
    while start < N:
        i = start + tl.arange(0, BN)
        squared = squared_distances(targets_ptr + at, xyz_ptr + cloud * 3 * N + i, N, i < N)
        key = (squared.to(tl.int32, bitcast=True).to(tl.int64) << 32) | i[None, :]
        third = tl.minimum(third, tl.maximum(second, key))
        second = tl.minimum(second, tl.maximum(first, key))
        first = tl.minimum(first, key)
        start += BN
    for slot in tl.static_range(3):
        best = tl.min(first, 1)
        tl.store(
            squared_ptr + at + slot, (best >> 32).to(tl.int32).to(tl.float32, bitcast=True), t < M
        )
        tl.store(index_ptr + at + slot, best & 0x7FFFFFFF, t < M)
        taken = first == best[:, None]
        first, second = tl.where(taken, second, first), tl.where(taken, third, second)


def nearest(targets: Tensor, xyz: Tensor, squared: Tensor, index: Tensor) -> None:
    batch, M, _ = targets.shape
    with torch.cuda.device_of(targets):
        nearest_kernel[triton.cdiv(M, BLOCKS["BT"]), batch](
            targets, xyz, squared, index, M, xyz.shape[2], **BLOCKS, enable_fp_fusion=False
        )
