"""Point clouds as sequences."""

import math
from typing import Any, NamedTuple, get_args

from pcserialize._arrays import cast, namespace, require, take_rows
from pcserialize._tables import Curve
from pcserialize.codes import MAX_BITS, encode

AXIS_ORDERS = ("zyx", "zxy", "xzy", "xyz", "yxz", "yzx")
"""The six ways to hand the axes to a curve. Each gives a point other neighbours."""


class Ordering[Array: Any](NamedTuple):
    """A permutation of each cloud of a batch."""

    order: Array
    """(..., N): the point at each place of the sequence."""
    inverse: Array
    """(..., N): each point's place in the sequence."""

    def apply(self, values: Array) -> Array:
        """Put (..., N, *any) values of the points in sequence order. Gradients pass through."""
        return _permute(values, self.order)

    def undo(self, values: Array) -> Array:
        """Put (..., N, *any) values in sequence order back in the points' order."""
        return _permute(values, self.inverse)


def serialize[Array: Any](
    points: Array,
    cell: float,
    axes: str = "xyz",
    *,
    curve: Curve = "hilbert",
    mask: Array | None = None,
) -> Ordering[Array]:
    """Order each cloud along a curve through a grid that starts at the cloud's lowest corner.

    Points in one cell keep their order. A cloud's result does not depend on the rest of its batch.

    Args:
        points: (..., N, 3) floats.
        cell: the side of a cell, in the points' unit. A cloud may span 2**21 cells an axis.
        axes: one of `AXIS_ORDERS`.
        curve: the curve to follow.
        mask: (..., N) booleans, false for padding. Padding may hold anything, and comes last.
    """
    if points.ndim < 2 or points.shape[-1] != 3:
        raise ValueError(f"points must have shape (..., N, 3), not {tuple(points.shape)}")
    if mask is not None and mask.shape != points.shape[:-1]:
        raise ValueError(f"mask must have shape {tuple(points.shape[:-1])}")
    if axes not in AXIS_ORDERS:
        raise ValueError(f"axes must be one of {', '.join(AXIS_ORDERS)}, not {axes!r}")
    if curve not in get_args(Curve):
        raise ValueError(f"curve must be one of {', '.join(get_args(Curve))}, not {curve!r}")
    if not cell > 0:
        raise ValueError(f"cell must be positive, not {cell}")

    xp = namespace(points)
    cells = _grid_cells(points, cell, mask)
    cells = xp.stack([cells[..., "xyz".index(axis)] for axis in axes], axis=-1)
    codes = encode(cells, MAX_BITS, curve)
    if mask is not None:
        codes = xp.where(mask, codes - 1, xp.iinfo(xp.int64).max)  # the last code is that maximum
    order = xp.argsort(codes, axis=-1, stable=True)
    return Ordering(order, xp.argsort(order, axis=-1))


def _grid_cells[Array: Any](points: Array, cell: float, mask: Array | None) -> Array:
    xp = namespace(points)
    if points.shape[-2] == 0:
        return cast(points, xp.int64)
    points = cast(points, xp.promote_types(points.dtype, xp.float32))
    real = points if mask is None else xp.where(mask[..., None], points, math.inf)
    corner = xp.amin(real, axis=-2, keepdims=True)
    # A GPU would multiply by a plain number's reciprocal, and put some points in other cells.
    cells = (points - corner) / xp.full_like(corner, cell)
    if mask is not None:
        cells = xp.where(mask[..., None], cells, 0.0)
    require(
        xp.all(cells < 1 << MAX_BITS),
        f"points must be finite and span fewer than 2**{MAX_BITS} cells of {cell}",
    )
    return cast(cells, xp.int64)


def _permute[Array: Any](values: Array, index: Array) -> Array:
    if values.shape[: index.ndim] != index.shape:
        raise ValueError(
            f"values of shape {tuple(values.shape)} do not belong to {tuple(index.shape)} points"
        )
    xp = namespace(index)
    clouds, count = math.prod(index.shape[:-1]), index.shape[-1]
    # Taking whole rows of one long list is several times faster than gathering along an axis.
    rows = index.reshape(clouds, count) + count * xp.arange(clouds, device=index.device)[:, None]
    flat = values.reshape(clouds * count, *values.shape[index.ndim :])
    return take_rows(flat, rows.reshape(-1)).reshape(values.shape)
