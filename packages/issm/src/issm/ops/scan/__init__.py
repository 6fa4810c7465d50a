"""The scan of the interactive state space model."""

from typing import Any

from torch import Tensor
from torch.library import register_autograd, register_fake

from issm.ops import dispatch
from issm.ops.scan import reference


def scan(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor, reverse: bool = False
) -> tuple[Tensor, Tensor]:
    """Run M inputs through K states, in H heads of P channels. For each head and t = 1..M:

        h[t, p, k] = exp(dt[t, k] * A) * h[t - 1, p, k] + dt[t, k] * B[t, k] * x[t, p]
        y[t, p] = sum over k of C[t, k] * h[t, p, k]

    Gradients reach every input, and no state but the first is kept for them. The kernels keep
    states and decays in float32, whatever they are given.

    Args:
        x: (batch, M, H, P).
        dt: (batch, M, H, K), at least 0.
        A: (H,), at most 0.
        B: (batch, M, K).
        C: (batch, M, K).
        h0: (batch, H, P, K).
        reverse: take the inputs from last to first. `y` stays in the order of `x`.

    Returns:
        `y` like `x`, and the final state like `h0`.
    """
    if x.ndim != 4 or x.shape[1] == 0:
        raise ValueError(f"x must have shape (batch, M, H, P) with M > 0, not {tuple(x.shape)}")
    (batch, M, H, P), K = x.shape, h0.shape[-1]
    dispatch.check_shapes(
        dt=(dt, (batch, M, H, K)),
        A=(A, (H,)),
        B=(B, (batch, M, K)),
        C=(C, (batch, M, K)),
        h0=(h0, (batch, H, P, K)),
    )
    kernel = dispatch.kernel_for(x)
    if kernel == "reference":
        y, h = reference.scan(x, dt, A, B, C, h0, reverse)
    else:
        y, h = _forward([x, dt, A, B, C, h0], reverse, kernel)
    return y.to(x.dtype), h.to(h0.dtype)


@dispatch.operator("scan")
def _forward(inputs: list[Tensor], reverse: bool, kernel: str) -> tuple[Tensor, Tensor]:
    return dispatch.load("scan", kernel).forward(inputs, reverse)


@dispatch.operator("scan_backward")
def _backward(
    inputs: list[Tensor], dy: Tensor, dh: Tensor, reverse: bool, kernel: str
) -> list[Tensor]:
    return dispatch.load("scan", kernel).backward(inputs, dy, dh, reverse)


@register_fake(_forward)
def _(inputs: list[Tensor], reverse: bool, kernel: str) -> tuple[Tensor, Tensor]:
    x, *_, h0 = inputs
    return dispatch.float_like(x), dispatch.float_like(h0)


@register_fake(_backward)
def _(inputs: list[Tensor], *_: Any) -> list[Tensor]:
    return list(map(dispatch.float_like, inputs))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    tensors, *ctx.options = inputs
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, dy: Tensor, dh: Tensor) -> tuple[Any, ...]:
    return _backward(list(ctx.saved_tensors), dy, dh, *ctx.options), None, None


register_autograd(_forward, _gradients, setup_context=_save)
