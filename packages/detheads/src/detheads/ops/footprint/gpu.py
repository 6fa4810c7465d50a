"""Shared footprints in Triton: a pair to a thread, by the same steps as on a CPU."""

from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from detheads.ops.footprint.reference import TINY

BLOCK = 128

_TINY = tl.constexpr(TINY)


@triton.jit
def _pose(a_ptr: tl.tensor, b_ptr: tl.tensor) -> tl.tensor:
    """The centre and the x axis of a in the frame of b, then the half sides of a and of b."""
    x, y = tl.load(a_ptr) - tl.load(b_ptr), tl.load(a_ptr + 1) - tl.load(b_ptr + 1)
    yaw = tl.load(b_ptr + 6)
    cos, sin, turn = tl.cos(yaw), tl.sin(yaw), tl.load(a_ptr + 6) - yaw
    ax, ay, bx, by = tl.load(a_ptr + 3), tl.load(a_ptr + 4), tl.load(b_ptr + 3), tl.load(b_ptr + 4)
    cx, cy = cos * x + sin * y, cos * y - sin * x
    return cx, cy, tl.cos(turn), tl.sin(turn), ax / 2, ay / 2, bx / 2, by / 2


@triton.jit
def _clamp(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, low), high)


@triton.jit
def _clamp_segment(start: tl.tensor, length: tl.tensor, half: tl.tensor) -> tl.tensor:
    end = start + length
    first, last = _clamp(start, -half, half), _clamp(end, -half, half)
    length = tl.where(tl.abs(length) < _TINY, 1.0, length)
    enters, leaves = (first - start) / length, 1 + (last - end) / length
    return first, last, _clamp(enters, 0.0, 1.0), _clamp(leaves, 0.0, 1.0)


@triton.jit(do_not_specialize=["count"])
def area_kernel(
    a_ptr: tl.tensor, b_ptr: tl.tensor, out_ptr: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = 7 * tl.minimum(i, count - 1)
    cx, cy, nx, ny, depth, half, bx, by = _pose(a_ptr + row, b_ptr + row)
    area = tl.zeros_like(cx)
    for _ in tl.static_range(4):
        x, y = cx + nx * depth + ny * half, cy + ny * depth - nx * half
        dx, dy = -2 * ny * half, 2 * nx * half
        low, high, enters, leaves = _clamp_segment(y, dy, by)
        left, right, starts, stops = _clamp_segment(x + dx * enters, dx * (leaves - enters), bx)
        area += (right + (left - right) * (starts + stops) / 2) * (high - low)
        nx, ny, depth, half = -ny, nx, half, depth
    tl.store(out_ptr + i, tl.maximum(area, 0.0), i < count)


@triton.jit
def _within(start: tl.tensor, step: tl.tensor, half: tl.tensor) -> tl.tensor:
    step = tl.where(tl.abs(step) < _TINY, _TINY, step)
    return -start / step - half / tl.abs(step), -start / step + half / tl.abs(step)


@triton.jit(do_not_specialize=["count"])
def slopes_kernel(
    a_ptr: tl.tensor, b_ptr: tl.tensor, out_ptr: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = 7 * tl.minimum(i, count - 1)
    cx, cy, nx, ny, depth, half, bx, by = _pose(a_ptr + row, b_ptr + row)
    wx, wy = tl.cos(tl.load(a_ptr + row + 6)), tl.sin(tl.load(a_ptr + row + 6))
    zero = tl.zeros_like(cx)
    x, y, side, other_side, yaw = zero, zero, zero, zero, zero
    for _ in tl.static_range(4):
        x_start, x_stop = _within(cx + nx * depth, -ny, bx)
        y_start, y_stop = _within(cy + ny * depth, nx, by)
        start = _clamp(tl.maximum(x_start, y_start), -half, half)
        stop = _clamp(tl.minimum(x_stop, y_stop), start, half)
        x, y = x + (stop - start) * wx, y + (stop - start) * wy
        side, other_side = other_side, side + (stop - start) / 2
        yaw -= (stop - start) * (stop + start) / 2
        nx, ny, wx, wy, depth, half = -ny, nx, -wy, wx, half, depth
    tl.store(out_ptr + row, x, i < count)
    tl.store(out_ptr + row + 1, y, i < count)
    tl.store(out_ptr + row + 3, side, i < count)
    tl.store(out_ptr + row + 4, other_side, i < count)
    tl.store(out_ptr + row + 6, yaw, i < count)


def _launch(kernel: Any, a: Tensor, b: Tensor, out: Tensor) -> None:
    with torch.cuda.device_of(a):
        kernel[triton.cdiv(len(a), BLOCK),](
            a, b, out, len(a), BLOCK, maxnreg=255, enable_fp_fusion=False
        )


area, slopes = partial(_launch, area_kernel), partial(_launch, slopes_kernel)
