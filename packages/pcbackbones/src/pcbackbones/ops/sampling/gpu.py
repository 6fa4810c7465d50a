"""Farthest point sampling in Triton: one program a cloud, since each pick needs the last.

It skips buckets and compares keys as the CPU kernel does, with all buckets' bounds in registers.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcbackbones.ops.sampling.reference import SKIPPED, squared_norm

BLOCK = 256
MAX_BUCKET_BITS = 8

_INDEX = tl.constexpr(0x7FFFFFFF)


@triton.jit
def _outside(position: tl.tensor, bounds: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.maximum(bounds[0] - position, position - bounds[1]), 0.0)


@triton.jit
def sample_kernel(
    points_ptr: tl.tensor,
    sorted_ptr: tl.tensor,
    order_ptr: tl.tensor,
    bounds_ptr: tl.tensor,
    picks_ptr: tl.tensor,
    N: tl.tensor,
    size: tl.tensor,
    count: tl.tensor,
    BUCKETS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`sorted_ptr` has four planes: x, y, z, and the squared distance to the nearest pick."""
    cloud, b = tl.program_id(0).to(tl.int64), tl.arange(0, BUCKETS)
    plane = BUCKETS * size + tl.zeros((), tl.int64)
    points_ptr += cloud * N * 3
    sorted_ptr += cloud * 4 * plane
    order_ptr += cloud * plane
    bounds_ptr += cloud * 6 * BUCKETS + b
    along_x = tl.load(bounds_ptr), tl.load(bounds_ptr + 3 * BUCKETS)
    along_y = tl.load(bounds_ptr + BUCKETS), tl.load(bounds_ptr + 4 * BUCKETS)
    along_z = tl.load(bounds_ptr + 2 * BUCKETS), tl.load(bounds_ptr + 5 * BUCKETS)

    keys = tl.full((BUCKETS,), 0x7F800000 << 32 | 0x7FFFFFFF, tl.int64)  # infinitely far, point 0
    last, pick = tl.zeros((), tl.int64), 1
    while pick < count:
        at = points_ptr + 3 * last
        x, y, z = tl.load(at), tl.load(at + 1), tl.load(at + 2)
        gx, gy, gz = _outside(x, along_x), _outside(y, along_y), _outside(z, along_z)
        reach = (keys >> 32).to(tl.int32).to(tl.float32, bitcast=True)
        waiting = tl.where(gx * gx + gy * gy + gz * gz < reach, b, BUCKETS)
        bucket = tl.min(waiting)
        while bucket < BUCKETS:
            best, start = tl.full((BLOCK,), -(1 << 63), tl.int64), 0
            while start < size:
                j = start + tl.arange(0, BLOCK)
                i, inside = bucket.to(tl.int64) * size + j, j < size
                dx = tl.load(sorted_ptr + i, inside) - x
                dy = tl.load(sorted_ptr + plane + i, inside) - y
                dz = tl.load(sorted_ptr + 2 * plane + i, inside) - z
                before = tl.load(sorted_ptr + 3 * plane + i, inside)
                nearest = tl.minimum(before, dx * dx + dy * dy + dz * dz)
                tl.store(sorted_ptr + 3 * plane + i, nearest, inside)
                key = nearest.to(tl.int32, bitcast=True).to(tl.int64) << 32
                key |= _INDEX - tl.load(order_ptr + i, inside)
                best = tl.where(inside, tl.maximum(best, key), best)
                start += BLOCK
            keys = tl.where(b == bucket, tl.max(best), keys)
            waiting = tl.where(b == bucket, BUCKETS, waiting)
            bucket = tl.min(waiting)
        last = _INDEX - (tl.max(keys) & _INDEX)
        tl.store(picks_ptr + cloud * count + pick, last)
        pick += 1


def _by_bucket(points: Tensor, bits: int) -> Tensor:
    """(batch, 2**bits, size) indices: equal slabs along x, each cut along y, and those along z."""
    batch, N, _ = points.shape
    padded = triton.cdiv(N, 1 << bits) << bits
    order = torch.arange(padded, device=points.device).clamp(max=N - 1).expand(batch, 1, -1)
    for axis in range(3):
        positions = points[..., axis].gather(1, order.flatten(1)).view(order.shape)
        order = order.gather(2, positions.argsort(2))
        order = order.view(batch, order.shape[1] << (bits + 2 - axis) // 3, -1)
    return order


def sample(points: Tensor, count: int) -> Tensor:
    batch, N, _ = points.shape
    order = _by_bucket(points, min(MAX_BUCKET_BITS, ((N - 1) // BLOCK).bit_length()))
    _, buckets, size = order.shape
    nearest = torch.where(squared_norm(points) > SKIPPED, 1e10, -1.0)
    planes = torch.cat([points.mT, nearest[:, None]], 1).take_along_dim(order.view(batch, 1, -1), 2)
    bounds = torch.cat(planes[:, :3].unflatten(2, (buckets, size)).aminmax(dim=3), 1)
    picks = order.new_zeros(batch, count)
    tensors = points, planes.contiguous(), order.int(), bounds.contiguous(), picks
    with torch.cuda.device_of(points):
        # A fused multiply-add rounds differently, and would pick other points than a CPU does.
        sample_kernel[batch,](
            *tensors, N, size, count, buckets, BLOCK, maxnreg=255, enable_fp_fusion=False
        )
    return picks
