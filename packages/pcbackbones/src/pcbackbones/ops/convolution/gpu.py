"""Sparse convolution in Triton, as a matrix product that gathers its own rows."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

FORWARD = {
    2: {"BR": 128, "BI": 64, "BO": 64, "num_warps": 4, "num_stages": 3},
    4: {"BR": 64, "BI": 32, "BO": 64, "num_warps": 4, "num_stages": 3},
}
WEIGHT = {
    2: {"BR": 64, "BI": 64, "BO": 64, "num_warps": 4, "num_stages": 3},
    4: {"BR": 32, "BI": 64, "BO": 64, "num_warps": 4, "num_stages": 3},
}
"""Rows, input channels and output channels of a block, by the bytes of a number."""
PROGRAMS = 1024
"""The weight's gradient is shared out among about this many."""


@triton.jit(do_not_specialize=["rows"], do_not_specialize_on_alignment=["sources_ptr"])
def convolve_kernel(
    features_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    offsets: tl.tensor,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    PRECISION: tl.constexpr,
    BR: tl.constexpr,
    BI: tl.constexpr,
    BO: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * BR + tl.arange(0, BR)
    o = tl.program_id(1) * BO + tl.arange(0, BO)
    blocks: tl.constexpr = (IN + BI - 1) // BI
    sums = tl.zeros((BR, BO), tl.float32)
    # One loop without a branch, so that the loads of later turns overlap the products.
    for turn in range(offsets * blocks):
        offset, i = turn // blocks, turn % blocks * BI + tl.arange(0, BI)
        source = tl.load(sources_ptr + offset * rows.to(tl.int64) + row, row < rows, other=-1)
        present = (source >= 0)[:, None] & (i < IN)[None, :]
        x_at = source.to(tl.int64)[:, None] * IN + i[None, :]
        x = tl.load(features_ptr + x_at, present, other=0.0)
        at = i[:, None] + o[None, :] * IN if TRANSPOSED else i[:, None] * OUT + o[None, :]
        inside = (i < IN)[:, None] & (o < OUT)[None, :]
        w = tl.load(weight_ptr + offset * (IN * OUT) + at, inside, other=0.0)
        sums = tl.dot(x, w, sums, input_precision=PRECISION)
    inside = (row < rows)[:, None] & (o < OUT)[None, :]
    tl.store(out_ptr + row[:, None] * OUT + o[None, :], sums.to(out_ptr.dtype.element_ty), inside)


@triton.jit(do_not_specialize=["rows", "turns"], do_not_specialize_on_alignment=["sources_ptr"])
def weight_grad_kernel(
    features_ptr: tl.tensor,
    grad_ptr: tl.tensor,
    sources_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    turns: tl.tensor,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    PRECISION: tl.constexpr,
    BR: tl.constexpr,
    BI: tl.constexpr,
    BO: tl.constexpr,
) -> None:
    offset, first = tl.program_id(0).to(tl.int64), tl.program_id(2).to(tl.int64) * turns * BR
    i = tl.program_id(1) % ((IN + BI - 1) // BI) * BI + tl.arange(0, BI)
    o = tl.program_id(1) // ((IN + BI - 1) // BI) * BO + tl.arange(0, BO)
    sums = tl.zeros((BI, BO), tl.float32)
    for turn in range(turns):
        row = first + turn * BR + tl.arange(0, BR)
        source = tl.load(sources_ptr + offset * rows + row, row < rows, other=-1)
        present = (source >= 0)[:, None]
        x_at = source.to(tl.int64)[:, None] * IN + i[None, :]
        x = tl.load(features_ptr + x_at, present & (i < IN)[None, :], other=0.0)
        grad_at = row[:, None] * OUT + o[None, :]
        grad = tl.load(grad_ptr + grad_at, present & (o < OUT)[None, :], other=0.0)
        sums = tl.dot(tl.trans(x), grad, sums, input_precision=PRECISION)
    at = (offset * IN + i[:, None]) * OUT + o[None, :]
    tl.atomic_add(out_ptr + at, sums, (i < IN)[:, None] & (o < OUT)[None, :], sem="relaxed")


def _options(by_size: dict[int, dict[str, int]], features: Tensor) -> dict[str, Any]:
    """Three TF32 passes keep float32's accuracy. One will do if torch allows TF32."""
    blocks = by_size[features.element_size()]
    is_rough = torch.backends.cuda.matmul.fp32_precision == "tf32"
    return blocks | {
        "BI": min(blocks["BI"], max(16, triton.next_power_of_2(features.shape[1]))),
        "PRECISION": "tf32" if is_rough else "tf32x3",
    }


def convolve(features: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    rows, outputs, options = sources.shape[1], weight.shape[2], _options(FORWARD, features)
    out, transposed = features.new_empty(rows, outputs), not weight.is_contiguous()
    stored = weight.mT.contiguous() if transposed else weight
    grid = triton.cdiv(rows, options["BR"]), triton.cdiv(outputs, options["BO"])
    with torch.cuda.device_of(features):
        convolve_kernel[grid](
            features,
            stored,
            sources,
            out,
            rows,
            *weight.shape,
            transposed,
            **options,
            enable_fp_fusion=True,
        )
    return out


def weight_grad(features: Tensor, grad: Tensor, sources: Tensor) -> Tensor:
    (offsets, rows), inputs, outputs = sources.shape, features.shape[1], grad.shape[1]
    out = features.new_zeros(offsets, inputs, outputs, dtype=torch.float32)
    options = _options(WEIGHT, features)
    blocks = triton.cdiv(inputs, options["BI"]) * triton.cdiv(outputs, options["BO"])
    turns = max(4, triton.cdiv(rows * offsets * blocks, options["BR"] * PROGRAMS))
    with torch.cuda.device_of(features):
        weight_grad_kernel[offsets, blocks, triton.cdiv(rows, turns * options["BR"])](
            features,
            grad,
            sources,
            out,
            rows,
            turns,
            inputs,
            outputs,
            **options,
            enable_fp_fusion=True,
        )
    return out.to(features.dtype)
