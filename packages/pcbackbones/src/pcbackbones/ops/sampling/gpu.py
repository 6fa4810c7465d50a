"""Farthest point sampling in Triton: one program a cloud, since each pick needs the last.

It skips buckets as the CPU kernel does. The buckets are dealt out to the warps so that neighbours
go to different ones, and those that a pick reaches are then updated all at once.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcbackbones.ops.sampling.reference import squared_norm

BLOCK = 128
"""Points of a bucket that a warp takes at a time."""
WARP_BITS = 1, 2, 1
"""How many of the lowest bits of a bucket's place along x, y and z choose its warp."""
SLOT_BITS = 5
"""A warp has up to 32 buckets, one for each of its threads."""

_SLOTS, _INDEX = tl.constexpr(1 << SLOT_BITS), tl.constexpr(0x7FFFFFFF)
_UNSETTLED = tl.constexpr(0x7FFFFFFF << 32)


@triton.jit
def _outside(position: tl.tensor, bounds: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.maximum(bounds[0] - position, position - bounds[1]), 0.0)


@triton.jit
def _farthest(reach: tl.tensor, index: tl.tensor) -> tl.tensor:
    """Of each row: the largest reach, and the lowest index that has it."""
    most = tl.max(reach, 1)
    return most, tl.min(tl.where(reach == most[:, None], index, _INDEX), 1)


@triton.jit(do_not_specialize=["N", "slots", "blocks", "count"])
def sample_kernel(
    points_ptr: tl.tensor,
    sorted_ptr: tl.tensor,
    order_ptr: tl.tensor,
    bounds_ptr: tl.tensor,
    picks_ptr: tl.tensor,
    N: tl.tensor,
    slots: tl.tensor,
    blocks: tl.tensor,
    count: tl.tensor,
    WARPS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """`sorted_ptr` has four planes: x, y, z, and the squared distance to the nearest pick.

    A reach is the bits of such a distance, which order as the distance does.
    """
    cloud, buckets = tl.program_id(0).to(tl.int64), WARPS * slots
    warp, slot = tl.arange(0, WARPS), tl.arange(0, _SLOTS)[None, :]
    plane = (buckets * blocks).to(tl.int64) * BLOCK
    points_ptr += cloud * N * 3
    sorted_ptr += cloud * 4 * plane
    order_ptr += cloud * plane
    bounds_ptr += cloud * 6 * buckets + warp[:, None] * slots + tl.minimum(slot, slots - 1)
    along_x = tl.load(bounds_ptr), tl.load(bounds_ptr + 3 * buckets)
    along_y = tl.load(bounds_ptr + buckets), tl.load(bounds_ptr + 4 * buckets)
    along_z = tl.load(bounds_ptr + 2 * buckets), tl.load(bounds_ptr + 5 * buckets)

    reach = tl.full((WARPS, _SLOTS), -(1 << 31), tl.int32)
    index = tl.zeros((WARPS, _SLOTS), tl.int32)
    waiting = tl.broadcast_to(tl.where(slot < slots, slot, _SLOTS), (WARPS, _SLOTS))
    x, y, z = tl.load(points_ptr), tl.load(points_ptr + 1), tl.load(points_ptr + 2)
    pick = 1
    while pick < count:
        own = tl.min(waiting, 1)
        is_busy, is_own = (own < _SLOTS)[:, None], slot == own[:, None]
        reach = tl.where(is_own, -(1 << 31), reach)
        block = 0
        while block < blocks:
            i = ((warp * slots + own) * blocks + block)[:, None] * BLOCK + tl.arange(0, BLOCK)
            dx = tl.load(sorted_ptr + i, is_busy) - x
            dy = tl.load(sorted_ptr + plane + i, is_busy) - y
            dz = tl.load(sorted_ptr + 2 * plane + i, is_busy) - z
            before, order = (
                tl.load(sorted_ptr + 3 * plane + i, is_busy),
                tl.load(order_ptr + i, is_busy),
            )
            nearest = tl.minimum(before, dx * dx + dy * dy + dz * dz)
            tl.store(sorted_ptr + 3 * plane + i, nearest, is_busy)
            most, first = _farthest(nearest.to(tl.int32, bitcast=True), order)
            most, first = most[:, None], first[:, None]
            wins = is_own & ((most > reach) | ((most == reach) & (first < index)))
            reach, index = tl.where(wins, most, reach), tl.where(wins, first, index)
            block += 1
        waiting = tl.where(is_own, _SLOTS, waiting)

        # One exchange between the warps finds the next pick, or that some have buckets left.
        most, first = _farthest(tl.where(waiting < _SLOTS, _INDEX, reach), index)
        best = tl.max(most.to(tl.int64) << 32 | (_INDEX - first))
        if best < _UNSETTLED:
            last = _INDEX - (best & _INDEX)
            tl.store(picks_ptr + cloud * count + pick, last)
            at = points_ptr + 3 * last
            x, y, z = tl.load(at), tl.load(at + 1), tl.load(at + 2)
            gx, gy, gz = _outside(x, along_x), _outside(y, along_y), _outside(z, along_z)
            is_near = gx * gx + gy * gy + gz * gz < reach.to(tl.float32, bitcast=True)
            waiting = tl.where(is_near, slot, _SLOTS)
            pick += 1


def _by_bucket(points: Tensor) -> Tensor:
    """(batch, warps, slots, size) indices: equal slabs along x, cut along y, and those along z.

    Some points are listed twice, to fill the blocks.
    """
    (batch, N, _), warps = points.shape, 1 << sum(WARP_BITS)
    slot_bits = min(SLOT_BITS, ((N - 1) // (warps * BLOCK)).bit_length())
    padded = triton.cdiv(N, warps * BLOCK << slot_bits) * (warps * BLOCK << slot_bits)
    order = (torch.arange(padded, device=points.device) * N // padded).expand(batch, 1, -1)
    shape: list[int] = []
    for axis, (warp_bits, share) in enumerate(zip(WARP_BITS, (2, 0, 1), strict=True)):
        shape += 1 << (slot_bits + share) // 3, 1 << warp_bits
        positions = points[..., axis].gather(1, order.flatten(1)).view(order.shape)
        order = order.gather(2, positions.argsort(2))
        order = order.view(batch, order.shape[1] * shape[-2] * shape[-1], -1)
    dealt = order.view(batch, *shape, -1).permute(0, 2, 4, 6, 1, 3, 5, 7)
    return dealt.reshape(batch, warps, 1 << slot_bits, -1).contiguous()


def sample(points: Tensor, count: int, skipped: float) -> Tensor:
    order, N = _by_bucket(points), points.shape[1]
    batch, warps, slots, size = order.shape
    nearest = torch.where(squared_norm(points) > skipped, torch.inf, -1.0)
    planes = torch.cat([points.mT, nearest[:, None]], 1).take_along_dim(order.view(batch, 1, -1), 2)
    bounds = torch.cat(planes[:, :3].unflatten(2, (-1, size)).aminmax(dim=3), 1)
    picks = order.new_zeros(batch, count)
    tensors = points, planes.contiguous(), order.int(), bounds.contiguous(), picks
    with torch.cuda.device_of(points):
        # A fused multiply-add rounds differently, and would pick other points than a CPU does.
        sample_kernel[batch,](
            *tensors,
            N,
            slots,
            size // BLOCK,
            count,
            warps,
            BLOCK,
            num_warps=warps,
            enable_fp_fusion=False,
        )
    return picks
