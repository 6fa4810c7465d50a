"""The fused operator in Triton: the scan's kernels, with dt made in registers.

The heads share B and C, so those two channels of the table are looked up once, beforehand.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from issm.ops.lookup import gpu as lookup
from issm.ops.lookup.gpu import face_indices, read_table
from issm.ops.scan.gpu import BLOCKS, Sweeps, plane, read
from issm.ops.spatial_scan import reference

WORKSPACE = 1 << 26
"""Floats. The backward pass takes as many boxes at a time as leave their gates' gradients in it."""

_MIN_REACH, _FAINT = tl.constexpr(reference.MIN_REACH), tl.constexpr(reference.FAINT)


@triton.jit
def _log1p(x: tl.tensor) -> tl.tensor:
    """For x from 0 to 1. It undoes the rounding of 1 + x, which would swamp a small x."""
    rounded = 1.0 + x
    return tl.log(rounded) + (x - (rounded - 1.0)) / rounded


@triton.jit
def _gates(source: tl.tensor, place: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """The slopes are in the table's reading, and in alpha."""
    B_in, C_in, bc_ptr, tau_ptr, table_ptr, alpha_ptr, points_ptr, frames_ptr, sizes = source
    batch, M, H, K = sizes
    d, scene, head, t, k = place
    rows, boxes = tl.minimum(tl.maximum(t, 0), M - 1), tl.minimum(k, K - 1)
    bc_ptr += ((d * batch + scene) * M + rows[:, None]) * 2
    B = read(B_in, place, inside) + tl.load(bc_ptr)
    C = tl.where(inside, read(C_in, place, inside) + tl.load(bc_ptr + 1), 0.0)

    # As one list of pairs, all of the geometry keeps one layout in the registers.
    rows, boxes = tl.broadcast(rows[:, None], boxes[None, :])
    rows, boxes, real = scene * M + tl.ravel(rows), scene * K + tl.ravel(boxes), tl.ravel(inside)
    point_ptr, box_ptr = points_ptr + rows * 3, frames_ptr + boxes * 8
    squared, diagonal = 0.0, 0.0
    for axis in tl.static_range(3):
        offset = tl.load(point_ptr + axis) - tl.load(box_ptr + axis)
        side = 2.0 * tl.load(box_ptr + 3 + axis)
        squared, diagonal = squared + offset * offset, diagonal + side * side
    gap = tl.minimum(tl.maximum(tl.sqrt(diagonal), _MIN_REACH) - tl.sqrt(squared), 0.0)
    log_delay = tl.load(alpha_ptr) * gap
    changes = tl.max((real & ~(log_delay < _FAINT)).to(tl.int32)) > 0

    dt, slope, log_slope = tl.zeros_like(gap), tl.zeros_like(gap), tl.zeros_like(gap)
    if changes:
        raw = read_table(table_ptr + 2 + head, 2 + H, 1, face_indices(point_ptr, box_ptr), dt)
        raw += tl.load(tau_ptr + rows * H + head)
        small, delay = tl.exp(-tl.abs(raw)), tl.where(real, tl.exp(log_delay), 0.0)
        dt = (tl.maximum(raw, 0.0) + _log1p(small)) * delay
        slope, log_slope = tl.where(raw < 0, small, 1.0) / (1.0 + small) * delay, gap
    dt, slope = tl.reshape(dt, B.shape), tl.reshape(slope, B.shape)
    return dt, B, C, changes, slope, tl.reshape(log_slope, B.shape)


def _sweeps(*inputs: Tensor) -> Sweeps:
    x, bc, tau, A, h0, table, alpha, points, boxes = inputs
    (batch, M, H), K = tau.shape, boxes.shape[1]
    B, C = lookup.forward(points, boxes, table[None, ..., :2]).unbind(1)
    small = (t.float().contiguous() for t in (bc, tau, table, alpha, points, lookup.frames(boxes)))
    source = plane(B, "scr"), plane(C, "scr"), *small, (batch, M, H, K)
    return Sweeps(x, A, h0, _gates, source)


def forward(inputs: list[Tensor], states_only: bool) -> tuple[Tensor, Tensor]:
    x = inputs[0]
    y = x.new_zeros(0 if states_only else x.shape[1:], dtype=torch.float32)
    h = _sweeps(*inputs).forward(None if states_only else y)
    return y.div_(len(x)), h.mean(0)


def backward(inputs: list[Tensor], dy: Tensor | None, dh: Tensor) -> list[Tensor]:
    x, bc, tau, A, h0, table, alpha, points, boxes = inputs
    (directions, batch, M, H, _), K = x.shape, boxes.shape[1]
    dx, dbc, dtau, dA, dh0, dtable, dalpha = gradients = [
        t.new_zeros(t.shape, dtype=torch.float32) for t in inputs[:-2]
    ]
    dy, dh = None if dy is None else dy / directions, dh / directions
    block = BLOCKS["BK"]
    width = max(1, WORKSPACE // (directions * batch * (2 + H) * M * block)) * block
    for first in range(0, K, width):
        own = slice(first, first + width)
        sweeps = _sweeps(x, bc, tau, A, h0[..., own], table, alpha, points, boxes[:, own])
        dgates = dx.new_zeros(sweeps.parts, batch, 2 + H, sweeps.h0.shape[-1], M)
        dB, dC = (plane(dgates[:, :, channel], "dscr") for channel in range(2))
        planes = plane(dgates[:, :, 2:], "dshcr"), dB, dC
        own_dA, dh0[..., own], own_dalpha = sweeps.backward(dy, dh[..., own], dx, planes)
        by_step = dgates.sum(3).mT
        dbc += by_step[:directions, ..., :2]
        dtau += by_step[..., 2:].sum(0)
        dtable += lookup.backward(points, boxes[:, own], dgates.sum(0), 1)[0]
        dA += own_dA
        dalpha += own_dalpha
    return gradients
