"""Sparse convolution in Triton, as a matrix product that gathers its own rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor

FORWARD_BLOCKS = {"BR": 64, "BI": 32, "BO": 64}
WEIGHT_BLOCKS = {"BR": 32, "BI": 64, "BO": 64}
"""Rows, input channels and output channels of a block."""
ROWS_A_PROGRAM = 4096


@triton.jit
def convolve_kernel(
    features_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    OFFSETS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    BR: tl.constexpr,
    BI: tl.constexpr,
    BO: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * BR + tl.arange(0, BR)
    o = tl.program_id(1) * BO + tl.arange(0, BO)
    sums = tl.zeros((BR, BO), tl.float32)
    sources_at = sources_ptr + row
    for offset in range(OFFSETS):
        source = tl.load(sources_at, row < rows, other=-1).to(tl.int64)
        sources_at += rows
        if tl.max(source, 0) >= 0:
            for start in range(0, IN, BI):
                i = start + tl.arange(0, BI)
                present = (source >= 0)[:, None] & (i < IN)[None, :]
                x = tl.load(features_ptr + source[:, None] * IN + i[None, :], present, other=0.0)
                at = (offset * IN + i[:, None]) * OUT + o[None, :]
                w = tl.load(weight_ptr + at, (i < IN)[:, None] & (o < OUT)[None, :], other=0.0)
                sums = tl.dot(x, w, sums, input_precision="tf32x3")
    inside = (row < rows)[:, None] & (o < OUT)[None, :]
    tl.store(out_ptr + row[:, None] * OUT + o[None, :], sums.to(out_ptr.dtype.element_ty), inside)


@triton.jit
def weight_grad_kernel(
    features_ptr: tl.tensor,
    grad_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    SPAN: tl.constexpr,
    BR: tl.constexpr,
    BI: tl.constexpr,
    BO: tl.constexpr,
) -> None:
    offset = tl.program_id(1).to(tl.int64)
    i = tl.program_id(2) % ((IN + BI - 1) // BI) * BI + tl.arange(0, BI)
    o = tl.program_id(2) // ((IN + BI - 1) // BI) * BO + tl.arange(0, BO)
    sums = tl.zeros((BI, BO), tl.float32)
    start = tl.program_id(0).to(tl.int64) * SPAN
    end = tl.minimum(start + SPAN, rows)
    while start < end:
        row = start + tl.arange(0, BR)
        source = tl.load(sources_ptr + offset * rows + row, row < end, other=-1).to(tl.int64)
        present = (source >= 0)[:, None]
        x_at, grad_at = source[:, None] * IN + i[None, :], row[:, None] * OUT + o[None, :]
        x = tl.load(features_ptr + x_at, present & (i < IN)[None, :], other=0.0)
        grad = tl.load(grad_ptr + grad_at, present & (o < OUT)[None, :], other=0.0)
        sums = tl.dot(tl.trans(x), grad, sums, input_precision="tf32x3")
        start += BR
    at = (offset * IN + i[:, None]) * OUT + o[None, :]
    tl.atomic_add(out_ptr + at, sums, (i < IN)[:, None] & (o < OUT)[None, :], sem="relaxed")


def convolve(features: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    rows, outputs = sources.shape[1], weight.shape[2]
    out = features.new_empty(rows, outputs)
    grid = triton.cdiv(rows, FORWARD_BLOCKS["BR"]), triton.cdiv(outputs, FORWARD_BLOCKS["BO"])
    with torch.cuda.device_of(features):
        convolve_kernel[grid](
            features,
            weight.contiguous(),
            sources,
            out,
            rows,
            *weight.shape,
            **FORWARD_BLOCKS,
            enable_fp_fusion=True,
        )
    return out


def weight_grad(features: Tensor, grad: Tensor, sources: Tensor) -> Tensor:
    (offsets, rows), inputs, outputs = sources.shape, features.shape[1], grad.shape[1]
    out = features.new_zeros(offsets, inputs, outputs, dtype=torch.float32)
    blocks = triton.cdiv(inputs, WEIGHT_BLOCKS["BI"]) * triton.cdiv(outputs, WEIGHT_BLOCKS["BO"])
    with torch.cuda.device_of(features):
        weight_grad_kernel[triton.cdiv(rows, ROWS_A_PROGRAM), offsets, blocks](
            features,
            grad,
            sources,
            out,
            rows,
            inputs,
            outputs,
            ROWS_A_PROGRAM,
            **WEIGHT_BLOCKS,
            enable_fp_fusion=True,
        )
    return out.to(features.dtype)
