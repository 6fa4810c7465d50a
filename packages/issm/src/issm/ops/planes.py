"""Strided tensors as Triton's kernels see them."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

NARROW = 1 << 31
"""Tensors smaller than this are indexed with 32 bits, which saves registers."""

Plane = tuple[Tensor, tuple[int, ...]]
"""A tensor with its strides for direction, scene, head, row and column."""


def plane(tensor: Tensor, axes: str) -> Plane:
    """`axes` names the tensor's own, from "dshrc". Along the others, all indices meet."""
    strides = dict(zip(axes, tensor.stride(), strict=True))
    return tensor, tuple(strides.get(axis, 0) for axis in "dshrc")


def index_type(arguments: tuple[Any, ...]) -> Any:
    return tl.int64 if _largest(arguments) >= NARROW else tl.int32


def _largest(argument: Any) -> int:
    """The most elements that a tensor within it can reach."""
    if isinstance(argument, Tensor):
        return argument.untyped_storage().nbytes() // argument.element_size()
    is_nested = isinstance(argument, tuple) and not isinstance(argument[0], int)
    return max(map(_largest, argument)) if is_nested else 0


def precision_for(tensor: Tensor) -> str:
    """Three TF32 passes keep float32's accuracy. One will do for bf16, or if torch allows TF32."""
    is_rough = tensor.element_size() == 2 or torch.backends.cuda.matmul.fp32_precision == "tf32"
    return "tf32" if is_rough else "tf32x3"


@triton.jit
def address(plane: tl.tensor, place: tl.tensor) -> tl.tensor:
    """`place` is a direction, a scene and a head, then a list of rows and one of columns."""
    first, strides = plane
    first += place[0] * strides[0] + place[1] * strides[1] + place[2] * strides[2]
    return first + ((place[3] * strides[3])[:, None] + (place[4] * strides[4])[None, :])


@triton.jit
def read(plane: tl.tensor, place: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(address(plane, place), inside, other=0.0).to(tl.float32)


@triton.jit
def add(plane: tl.tensor, place: tl.tensor, values: tl.tensor, inside: tl.tensor) -> None:
    tl.atomic_add(address(plane, place), values, inside, sem="relaxed")
