"""The area that the footprints of two turned boxes share."""

from typing import Any

import torch
from torch import Tensor
from torch.library import register_autograd, register_fake

from detheads.ops import dispatch
from detheads.ops.footprint import reference


def shared_area(a: Tensor, b: Tensor) -> Tensor:
    """Two of (..., 7), which broadcast -> (...). Exact, with gradients for both."""
    kernel = dispatch.kernel_for(a)
    if kernel == "reference":
        return reference.area(a, b)
    dtype = dispatch.precision_for(a, b)
    a, b = torch.broadcast_tensors(a.to(dtype), b.to(dtype))
    return _area(a.reshape(-1, 7), b.reshape(-1, 7), kernel).view(a.shape[:-1])


@dispatch.operator("shared_area")
def _area(a: Tensor, b: Tensor, kernel: str) -> Tensor:
    out = a.new_empty(len(a))
    dispatch.load("footprint", kernel).area(a.contiguous(), b.contiguous(), out)
    return out


@dispatch.operator("shared_area_slopes")
def _slopes(a: Tensor, b: Tensor, kernel: str) -> Tensor:
    """The area's gradient in a. Moving an edge of a sweeps out the part of it that lies in b."""
    out = a.new_zeros(a.shape)
    dispatch.load("footprint", kernel).slopes(a.contiguous(), b.contiguous(), out)
    return out


register_fake(_area, lambda a, b, kernel: a.new_empty(a.shape[0]))
register_fake(_slopes, lambda a, b, kernel: a.new_empty(a.shape))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    a, b, ctx.kernel = inputs
    ctx.save_for_backward(a, b)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    a, b = ctx.saved_tensors
    da = _slopes(a, b, ctx.kernel) * grad[:, None] if ctx.needs_input_grad[0] else None
    db = _slopes(b, a, ctx.kernel) * grad[:, None] if ctx.needs_input_grad[1] else None
    return da, db, None


register_autograd(_area, _gradients, setup_context=_save)
