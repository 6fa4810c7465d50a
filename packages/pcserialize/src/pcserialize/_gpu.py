"""The codes in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcserialize import _tables

BLOCK = 256

_LEVELS, _DIGITS = tl.constexpr(_tables.LEVELS), tl.constexpr(_tables.DIGITS)
_AXIS_DIGITS = tl.constexpr(_tables.AXIS_DIGITS)


@triton.jit
def encode_kernel(
    cells_ptr: tl.tensor,
    table_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    count: tl.tensor,
    state: tl.tensor,
    STEPS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(cells_ptr + 3 * i, i < count, other=0)
    y = tl.load(cells_ptr + 3 * i + 1, i < count, other=0)
    z = tl.load(cells_ptr + 3 * i + 2, i < count, other=0)
    code, entry = tl.zeros_like(x), tl.zeros_like(x) + state
    for step in tl.static_range(STEPS):
        shift = _LEVELS * (STEPS - 1 - step)
        a, b, c = x >> shift & _AXIS_DIGITS, y >> shift & _AXIS_DIGITS, z >> shift & _AXIS_DIGITS
        digits = (a << _LEVELS | b) << _LEVELS | c
        entry = tl.load(table_ptr + (entry - (entry & _DIGITS) + digits))
        code = code << 3 * _LEVELS | entry & _DIGITS
    tl.store(codes_ptr + i, code, i < count)


@torch.library.custom_op("pcserialize::encode", mutates_args=())
def encode(cells: Tensor, table: Tensor, state: int, steps: int) -> Tensor:
    codes = cells.new_empty(cells.shape[:-1])
    with torch.cuda.device_of(cells):
        encode_kernel[triton.cdiv(codes.numel(), BLOCK),](
            cells.contiguous(),
            table,
            codes,
            codes.numel(),
            state,
            steps,
            BLOCK,
            enable_fp_fusion=False,
        )
    return codes


@encode.register_fake
def _(cells: Tensor, table: Tensor, state: int, steps: int) -> Tensor:
    return cells.new_empty(cells.shape[:-1])
