"""Reading a table at the offsets from points to the vertices of boxes."""

from typing import Any

from torch import Tensor
from torch.library import register_autograd, register_fake

from issm.ops import dispatch
from issm.ops.lookup import reference
from issm.ops.lookup.reference import CELLS


def vertex_lookup(points: Tensor, boxes: Tensor, table: Tensor) -> Tensor:
    """For each box and point, sum a table's values at the offsets to the box's eight vertices.

    An offset d, in the box's frame, reads the table trilinearly at the index
    `4.5 + 5 * sign(d) * log2(512 * |d| + 1) / 12` of each axis. Outside the table is 0.
    Only the table gets a gradient. The CPU kernel is fastest when consecutive points lie close.

    Args:
        points: (batch, M, 3), metres.
        boxes: (batch, K, 7): centre, full size, counter-clockwise yaw.
        table: (1 or 8, 10, 10, 10, C), indexed z, y, x: one for all vertices, or one for each.

    Returns:
        (batch, C, K, M), in float32 from the kernels.
    """
    check_geometry(points, boxes)
    tables = 8 if len(table) == 8 else 1
    dispatch.check_shapes(table=(table, (tables, CELLS, CELLS, CELLS, table.shape[-1])))
    points, boxes = points.detach(), boxes.detach()
    kernel = dispatch.kernel_for(table)
    if kernel == "reference":
        return reference.lookup(points, boxes, table)
    return _forward(points.float(), boxes.float(), table.float(), kernel)


def check_geometry(points: Tensor, boxes: Tensor) -> None:
    if points.ndim != 3 or boxes.ndim != 3:
        raise ValueError("points must have shape (batch, M, 3), and boxes (batch, K, 7)")
    dispatch.check_shapes(
        points=(points, (*points.shape[:2], 3)), boxes=(boxes, (len(points), boxes.shape[1], 7))
    )


@dispatch.operator("vertex_lookup")
def _forward(points: Tensor, boxes: Tensor, table: Tensor, kernel: str) -> Tensor:
    return dispatch.load("lookup", kernel).forward(points, boxes, table)


@dispatch.operator("vertex_lookup_backward")
def _backward(points: Tensor, boxes: Tensor, grad: Tensor, tables: int, kernel: str) -> Tensor:
    return dispatch.load("lookup", kernel).backward(points, boxes, grad, tables)


@register_fake(_forward)
def _(points: Tensor, boxes: Tensor, table: Tensor, kernel: str) -> Tensor:
    return table.new_empty(points.shape[0], table.shape[-1], boxes.shape[1], points.shape[1])


@register_fake(_backward)
def _(points: Tensor, boxes: Tensor, grad: Tensor, tables: int, kernel: str) -> Tensor:
    return grad.new_empty(tables, CELLS, CELLS, CELLS, grad.shape[1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    points, boxes, table, ctx.kernel = inputs
    ctx.tables = table.shape[0]
    ctx.save_for_backward(points, boxes)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    points, boxes = ctx.saved_tensors
    return None, None, _backward(points, boxes, grad, ctx.tables, ctx.kernel), None


register_autograd(_forward, _gradients, setup_context=_save)
