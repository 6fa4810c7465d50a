"""The scan in both directions, with its gates made from points, boxes and a table."""

from typing import Any

from torch import Tensor
from torch.library import register_autograd, register_fake

from issm.ops import dispatch
from issm.ops.lookup import check_geometry
from issm.ops.lookup.reference import CELLS
from issm.ops.spatial_scan import reference
from pcserialize import Ordering, serialize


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
    *,
    states_only: bool = False,
) -> tuple[Tensor | None, Tensor]:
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
        states_only: give None for y, which saves about half of the work.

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
    kernel, points, boxes = dispatch.kernel_for(x), points.detach(), boxes.detach()
    if kernel == "reference":
        y, h = reference.spatial_scan(x, bc, tau, A, h0, table, alpha, points, boxes)
    elif kernel == "triton":
        geometry = (t.float() for t in (table, alpha, points, boxes))
        y, h = _forward([x, bc, tau, A, h0, *geometry], states_only, kernel)
    else:
        # Among boxes that lie together, whole blocks of steps are too far to change any state.
        nearby = _along_a_curve(boxes)
        h = nearby.apply(h0.movedim(-1, 1)).movedim(1, -1)
        geometry = (t.float() for t in (table, alpha, points, nearby.apply(boxes)))
        y, h = _forward([x, bc, tau, A, h, *geometry], states_only, kernel)
        h = nearby.undo(h.movedim(-1, 1)).movedim(1, -1)
    return None if states_only else y.to(x.dtype), h.to(h0.dtype)


def _along_a_curve(boxes: Tensor) -> Ordering[Tensor]:
    """Any order is right, so the wild boxes of an untrained model need only be given some place."""
    return serialize(boxes[..., :3].nan_to_num().clamp(-1000, 1000), 0.25)


@dispatch.operator("spatial_scan")
def _forward(inputs: list[Tensor], states_only: bool, kernel: str) -> tuple[Tensor, Tensor]:
    return dispatch.load("spatial_scan", kernel).forward(inputs, states_only)


@dispatch.operator("spatial_scan_backward")
def _backward(inputs: list[Tensor], dy: Tensor | None, dh: Tensor, kernel: str) -> list[Tensor]:
    return dispatch.load("spatial_scan", kernel).backward(inputs, dy, dh)


@register_fake(_forward)
def _(inputs: list[Tensor], states_only: bool, kernel: str) -> tuple[Tensor, Tensor]:
    x, h = inputs[0], dispatch.float_like(inputs[4])
    return h.new_empty(0 if states_only else x.shape[1:]), h


@register_fake(_backward)
def _(inputs: list[Tensor], *_: Any) -> list[Tensor]:
    return list(map(dispatch.float_like, inputs[:-2]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    tensors, ctx.states_only, ctx.kernel = inputs
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, dy: Tensor, dh: Tensor) -> tuple[Any, ...]:
    found = _backward(list(ctx.saved_tensors), None if ctx.states_only else dy, dh, ctx.kernel)
    return [*found, None, None], None, None


register_autograd(_forward, _gradients, setup_context=_save)
