"""Counting in Triton: a program to a box."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 1024


@triton.jit(do_not_specialize=["N", "enough"])
def count_kernel(
    frames_ptr: tl.tensor,
    points_ptr: tl.tensor,
    found_ptr: tl.tensor,
    N: tl.tensor,
    enough: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    box = tl.program_id(0).to(tl.int64)
    frames_ptr += 8 * box
    cos, sin = tl.load(frames_ptr + 6), tl.load(frames_ptr + 7)
    start, found = tl.zeros((), tl.int64), 0
    while (start < N) & (found < enough):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(points_ptr + 3 * i, i < N) - tl.load(frames_ptr)
        y = tl.load(points_ptr + 3 * i + 1, i < N) - tl.load(frames_ptr + 1)
        z = tl.load(points_ptr + 3 * i + 2, i < N) - tl.load(frames_ptr + 2)
        inside = (i < N) & (tl.abs(cos * x + sin * y) <= tl.load(frames_ptr + 3))
        inside &= tl.abs(cos * y - sin * x) <= tl.load(frames_ptr + 4)
        found += tl.sum((inside & (tl.abs(z) <= tl.load(frames_ptr + 5))).to(tl.int32))
        start += BLOCK
    tl.store(found_ptr + box, found)


def count(frames: Tensor, points: Tensor, found: Tensor, enough: int) -> None:
    with torch.cuda.device_of(frames):  # unfused, so that it rounds as a CPU does
        count_kernel[len(frames),](
            frames, points, found, len(points), enough, BLOCK, enable_fp_fusion=False
        )
