"""The fused operator in Triton: the gates of some boxes at a time, then the scan's kernels.

Both directions and all passes read the same gates, so the table is looked up once for them all.
"""

from collections.abc import Iterator

import torch
import triton
import triton.language as tl
from torch import Tensor

from issm.ops.lookup import gpu as lookup
from issm.ops.lookup.gpu import block_of_pairs, face_indices, read_table
from issm.ops.planes import precision_for
from issm.ops.scan.gpu import CHUNK, Gates, Scans
from issm.ops.spatial_scan import reference

WORKSPACE = 1 << 27
"""Floats a scene, for the gates, the chunks' states and the gradients of both."""
GATES = {"BK": 8, "BM": 32, "num_warps": 4}
"""Boxes and points of a block."""
BOXES = 64
"""The workspace takes a multiple of this."""

_MIN_REACH = tl.constexpr(reference.MIN_REACH)


@triton.jit
def _gap(point_ptr: tl.tensor, box_ptr: tl.tensor) -> tl.tensor:
    """0 within a box's reach, and beyond it the distance from there, negated."""
    squared, diagonal = 0.0, 0.0
    for axis in tl.static_range(3):
        offset = tl.load(point_ptr + axis) - tl.load(box_ptr + axis)
        side = 2.0 * tl.load(box_ptr + 3 + axis)
        squared, diagonal = squared + offset * offset, diagonal + side * side
    return tl.minimum(tl.maximum(tl.sqrt(diagonal), _MIN_REACH) - tl.sqrt(squared), 0.0)


@triton.jit
def _softplus(x: tl.tensor) -> tl.tensor:
    small = tl.exp(-tl.abs(x))
    rounded = 1.0 + small  # the last term undoes this rounding, which would swamp a small number
    return tl.maximum(x, 0.0) + (tl.log(rounded) + (small - (rounded - 1.0)) / rounded)


@triton.jit
def _softplus_slope(y: tl.tensor) -> tl.tensor:
    """From its value: `1 - exp(-y)`, by a series where that would cancel."""
    series = y * (1.0 - y / 2 * (1.0 - y * (1 / 3) * (1.0 - y / 4 * (1.0 - y * 0.2))))
    return tl.where(y < 0.15, series, 1.0 - tl.exp(-y))


@triton.jit
def gates_kernel(
    points_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    quads_ptr: tl.tensor,
    tau_ptr: tl.tensor,
    alpha_ptr: tl.tensor,
    gates_ptr: tl.tensor,
    M: tl.tensor,
    H: tl.tensor,
    K: tl.tensor,
    BK: tl.constexpr,
    BM: tl.constexpr,
) -> None:
    """Fill (batch, M, 2 + H, K) with the table's B and C, and each head's dt."""
    scene, k, t, c = block_of_pairs(M, K, BK, BM)
    row = scene * M + tl.minimum(t, M - 1)
    point_ptr, box_ptr = points_ptr + row * 3, boxes_ptr + (scene * K + tl.minimum(k, K - 1)) * 8
    spatial = read_table(quads_ptr, face_indices(point_ptr, box_ptr), 1)
    tau = tl.load(tau_ptr + row * H + tl.minimum(tl.maximum(c - 2, 0), H - 1))
    dt = _softplus(spatial + tau) * tl.exp(tl.load(alpha_ptr) * _gap(point_ptr, box_ptr))
    inside = (c < 2 + H) & (k < K) & (t < M)
    tl.store(gates_ptr + (row * (2 + H) + c) * K + k, tl.where(c < 2, spatial, dt), inside)


@triton.jit
def steps_backward_kernel(
    points_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    alpha_ptr: tl.tensor,
    gates_ptr: tl.tensor,
    dgates_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    M: tl.tensor,
    H: tl.tensor,
    K: tl.tensor,
    BH: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    """Turn one point's gradient of dt into that of the table's reading, in place.

    Also add to the (batch, M, H, 2) gradients of tau and of alpha.
    """
    row, head = tl.program_id(0).to(tl.int64), tl.program_id(1) * BH + tl.arange(0, BH)
    dtau, dalpha = tl.zeros((BH, BK), tl.float32), tl.zeros((BH, BK), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)[None, :]
        at, inside = (row * (2 + H) + 2 + head[:, None]) * K + k, (head < H)[:, None] & (k < K)
        dt, ddt = tl.load(gates_ptr + at, inside, 0.0), tl.load(dgates_ptr + at, inside, 0.0)
        gap = _gap(points_ptr + row * 3, boxes_ptr + (row // M * K + tl.minimum(k, K - 1)) * 8)
        delay = tl.exp(tl.load(alpha_ptr) * gap)
        dspatial = ddt * delay * _softplus_slope(dt / tl.maximum(delay, 1e-30))
        tl.debug_barrier()  # other threads may still be reading what this one replaces
        tl.store(dgates_ptr + at, dspatial, inside)
        dtau, dalpha = dtau + dspatial, dalpha + ddt * dt * gap
    sums_ptr += (row * H + head) * 2
    tl.atomic_add(sums_ptr, tl.sum(dtau, 1), head < H, sem="relaxed")
    tl.atomic_add(sums_ptr + 1, tl.sum(dalpha, 1), head < H, sem="relaxed")


def _gates(planes: Tensor, shifts: Tensor) -> Gates:
    return Gates(planes[:, :, 2:], planes[:, :, 0], planes[:, :, 1], shifts)


def _by_boxes(inputs: list[Tensor], copies: int) -> Iterator[tuple[slice, Tensor, Tensor, Scans]]:
    """For as many boxes as fit the workspace at a time: their frames, their gates and the scans.

    `copies` is 2 where gradients need room too.
    """
    x, bc, tau, A, h0, table, alpha, points, boxes = inputs
    (directions, batch, M, H, P), K = x.shape, boxes.shape[1]
    floats = copies * (M * (2 + H) + directions * triton.cdiv(M, CHUNK) * H * P)
    rounds = triton.cdiv(K, max(1, WORKSPACE // (floats * BOXES)) * BOXES) or 1
    width = max(1, triton.cdiv(K, rounds * BOXES)) * BOXES
    shared = lookup.in_quads(table), tau.float().contiguous(), alpha
    for first in range(0, K, width):
        own, count = slice(first, first + width), min(width, K - first)
        frames, planes = lookup.frames(boxes[:, own]), table.new_empty(batch, M, 2 + H, count)
        grid = batch * triton.cdiv(count, GATES["BK"]), triton.cdiv(M, GATES["BM"]), len(shared[0])
        with torch.cuda.device_of(x):
            gates_kernel[grid](
                points.contiguous(),
                frames,
                *shared,
                planes,
                M,
                H,
                count,
                **GATES,
                enable_fp_fusion=True,
            )
        yield own, frames, planes, Scans(x, A, _gates(planes, bc), h0[..., own])


def forward(inputs: list[Tensor], states_only: bool) -> tuple[Tensor, Tensor]:
    x, h0 = inputs[0], inputs[4]
    y = x.new_zeros(0 if states_only else x.shape[1:], dtype=torch.float32)
    h = y.new_empty(h0.shape)
    for own, _, _, scans in _by_boxes(inputs, copies=1):
        h[..., own] = scans.forward(None if states_only else y).mean(0)
    return y.div_(len(x)), h


def backward(inputs: list[Tensor], dy: Tensor | None, dh: Tensor) -> list[Tensor]:
    x, bc, tau, A, h0, table, alpha, points, _ = inputs
    (batch, M, H), points = tau.shape, points.contiguous()
    dx, dbc, dA, dtable = (table.new_zeros(t.shape) for t in (x, bc, A, table))
    dh0, sums = table.new_empty(h0.shape), table.new_zeros(batch, M, H, 2)
    dy, dh = None if dy is None else dy / len(x), dh / len(x)
    for own, frames, planes, scans in _by_boxes(inputs, copies=2):
        dplanes = torch.zeros_like(planes)
        dh0[..., own] = scans.backward(dy, dh[..., own], dx, dA, _gates(dplanes, dbc)).sum(0)
        heads = min(8, triton.next_power_of_2(H))
        with torch.cuda.device_of(x):
            steps_backward_kernel[batch * M, triton.cdiv(H, heads)](
                *(points, frames, alpha, planes, dplanes, sums, M, H, planes.shape[-1]),
                BH=heads,
                BK=128,
                enable_fp_fusion=True,
            )
        by_channel = dplanes.permute(0, 2, 3, 1)
        dtable += lookup.table_gradient(points, frames, by_channel, 1, precision_for(x))[0]
    return [dx, dbc, sums[..., 0].clone(), dA, dh0, dtable, sums[..., 1].sum()]
