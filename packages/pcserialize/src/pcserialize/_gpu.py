"""The codes in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from pcserialize import _tables

BLOCK = 256

_LEVELS, _DIGITS = tl.constexpr(_tables.LEVELS), tl.constexpr(_tables.DIGITS)
_HEAD_SHIFT, _STATE = tl.constexpr(_tables.HEAD_SHIFT), tl.constexpr(_tables.STATE)


@triton.jit
def _digits(cell: tl.tensor, shift: tl.tensor, levels: tl.tensor) -> tl.tensor:
    digits = tl.zeros_like(cell[0])
    for axis in tl.static_range(3):
        above = cell[axis] >> shift
        digits = digits << levels | above - (above >> levels << levels)
    return digits


@triton.jit(do_not_specialize=["count"])
def encode_kernel(
    cells_ptr: tl.tensor,
    head_ptr: tl.tensor,
    table_ptr: tl.tensor,
    codes_ptr: tl.tensor,
    count: tl.tensor,
    levels: tl.tensor,
    STEPS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    at = cells_ptr + 3 * tl.minimum(i, count - 1)
    cell = tl.load(at), tl.load(at + 1), tl.load(at + 2)
    entry = tl.load(head_ptr + _digits(cell, _LEVELS * STEPS, levels))
    code = entry >> _HEAD_SHIFT
    for step in tl.static_range(STEPS):
        digits = _digits(cell, _LEVELS * (STEPS - 1 - step), _LEVELS)
        entry = tl.load(table_ptr + (entry & _STATE | digits))
        code = code << 3 * _LEVELS | entry & _DIGITS
    tl.store(codes_ptr + i, code, i < count)


@torch.library.custom_op("pcserialize::encode", mutates_args=())
def encode(cells: Tensor, head: Tensor, table: Tensor, levels: int, steps: int) -> Tensor:
    codes = cells.new_empty(cells.shape[:-1])
    arguments = cells.contiguous(), head, table, codes, codes.numel(), levels, steps, BLOCK
    with torch.cuda.device_of(cells):
        encode_kernel[triton.cdiv(codes.numel(), BLOCK),](*arguments, enable_fp_fusion=False)
    return codes


encode.register_fake(lambda cells, *_: cells.new_empty(cells.shape[:-1]))
