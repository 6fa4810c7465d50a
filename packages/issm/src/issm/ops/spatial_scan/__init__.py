"""The scan in both directions, with its gates made from points, boxes and a table."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from issm.ops import dispatch
from issm.ops.lookup import check_geometry
from issm.ops.lookup.reference import CELLS
from issm.ops.spatial_scan import reference


def spatial_scan(
    x: Tensor,
    bc: Tensor,
    tau: Tensor,
    A: Tensor,
    h0: Tensor,
    table: Tensor,
    alpha: Tensor,
    points: Tensor,
    boxes: Tensor,
) -> tuple[Tensor, Tensor]:
    """Scan M points through the states of K boxes. With S the `vertex_lookup` of the table:

        B, C = S[0] + bc[0], S[1] + bc[1]
        dt = softplus(S[2:] + tau) * exp(alpha * min(reach - |point - centre|, 0))

    A box's reach is its diagonal, and at least 0.64 m. Nothing with both an M and a K axis is kept
    for the backward pass. Points and boxes get no gradient.

    Args:
        x: (directions, batch, M, H, P). The first runs forwards; a second, if given, backwards.
        bc: (directions, batch, M, 2).
        tau: (batch, M, H).
        A: (H,), at most 0.
        h0: (batch, H, P, K).
        table: (10, 10, 10, 2 + H).
        alpha: (), at least 0, per metre.
        points: (batch, M, 3), in the order of the scan.
        boxes: (batch, K, 7).

    Returns:
        y (batch, M, H, P) and the final state like `h0`, each the mean over the directions.
    """
    check_geometry(points, boxes)
    (batch, M, _), K, (H, P) = points.shape, boxes.shape[1], x.shape[-2:]
    if M == 0:
        raise ValueError("a scene needs at least one point")
    directions = 1 if len(x) == 1 else 2
    dispatch.check_shapes(
        x=(x, (directions, batch, M, H, P)),
        bc=(bc, (directions, batch, M, 2)),
        tau=(tau, (batch, M, H)),
        A=(A, (H,)),
        h0=(h0, (batch, H, P, K)),
        table=(table, (CELLS, CELLS, CELLS, 2 + H)),
        alpha=(alpha, ()),
    )
    inputs = [x, bc, tau, A, h0, table, alpha, points.detach(), boxes.detach()]
    kernel = dispatch.kernel_for(x)
    if kernel == "reference":
        y, h = reference.spatial_scan(*inputs)
    elif kernel == "numba":
        y, h = _forward([t.float() for t in inputs], kernel)
    else:
        y, h = checkpoint(_composed, *(t.float() for t in inputs), use_reentrant=False)
    return y.to(x.dtype), h.to(h0.dtype)


def _composed(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    """A GPU runs the scan's and the lookup's kernels in turn, and again in the backward pass."""
    with dispatch.use_kernel("triton"):
        return reference.spatial_scan(*inputs)


@torch.library.custom_op("issm::spatial_scan", mutates_args=())
def _forward(inputs: list[Tensor], kernel: str) -> tuple[Tensor, Tensor]:
    return dispatch.load("spatial_scan", kernel).forward(*inputs)


@torch.library.custom_op("issm::spatial_scan_backward", mutates_args=())
def _backward(inputs: list[Tensor], dy: Tensor, dh: Tensor, kernel: str) -> list[Tensor]:
    return dispatch.load("spatial_scan", kernel).backward(*inputs, dy, dh)


@_forward.register_fake
def _(inputs: list[Tensor], kernel: str) -> tuple[Tensor, Tensor]:
    x, h0 = inputs[0], inputs[4]
    return x.new_empty(x.shape[1:]), h0.new_empty(h0.shape)


@_backward.register_fake
def _(inputs: list[Tensor], *_: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in inputs[:-2]]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    tensors, ctx.kernel = inputs
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, dy: Tensor, dh: Tensor) -> tuple[Any, ...]:
    return [*_backward(list(ctx.saved_tensors), dy, dh, ctx.kernel), None, None], None


_forward.register_autograd(_gradients, setup_context=_save)
