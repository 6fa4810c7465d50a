"""Farthest point sampling in Triton: one program a cloud, since each pick needs the last."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcbackbones.ops.sampling.reference import SKIPPED, squared_norm

BLOCK = 4096


@triton.jit
def sample_kernel(
    xyz_ptr: tl.tensor,
    nearest_ptr: tl.tensor,
    picks_ptr: tl.tensor,
    N: tl.tensor,
    count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    xyz_ptr += cloud * 3 * N
    nearest_ptr += cloud * N
    last = 0
    pick = 1
    while pick < count:
        x, y, z = (
            tl.load(xyz_ptr + last),
            tl.load(xyz_ptr + N + last),
            tl.load(xyz_ptr + 2 * N + last),
        )
        # Each lane keeps its own best, so that lanes talk only once a pick.
        farthest = tl.full((BLOCK,), -1.0, tl.float32)
        index = tl.zeros((BLOCK,), tl.int32)
        start = 0
        while start < N:
            i = start + tl.arange(0, BLOCK)
            dx = tl.load(xyz_ptr + i, i < N, other=0.0) - x
            dy = tl.load(xyz_ptr + N + i, i < N, other=0.0) - y
            dz = tl.load(xyz_ptr + 2 * N + i, i < N, other=0.0) - z
            before = tl.load(nearest_ptr + i, i < N, other=-1.0)
            nearest = tl.minimum(before, dx * dx + dy * dy + dz * dz)
            tl.store(nearest_ptr + i, nearest, nearest < before)
            index = tl.where(nearest > farthest, i, index)
            farthest = tl.maximum(nearest, farthest)
            start += BLOCK
        last = tl.min(tl.where(farthest == tl.max(farthest, 0), index, N), 0)
        tl.store(picks_ptr + cloud * count + pick, last)
        pick += 1


def sample(points: Tensor, count: int) -> Tensor:
    batch, N, _ = points.shape
    nearest = torch.where(squared_norm(points) > SKIPPED, 1e10, -1.0)
    picks = points.new_zeros(batch, count, dtype=torch.int64)
    block = min(BLOCK, triton.next_power_of_2(max(N, 512)))
    with torch.cuda.device_of(points):
        # A fused multiply-add rounds differently, and would pick other points than a CPU does.
        sample_kernel[batch,](
            points.mT.contiguous(),
            nearest,
            picks,
            N,
            count,
            block,
            num_warps=16,
            enable_fp_fusion=False,
        )
    return picks
