"""The lookup on a CPU: one box against 16 consecutive points at a time.

Trilinear weights are a product of one weight an axis, and a box has only two faces an axis. With
one table for all vertices, the two faces' weights are added before the table is read. Only the
cells that some of the 16 points touch are visited.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from issm.ops import host
from issm.ops.lookup.reference import CELLS, VERTEX_SIGNS
from issm.ops.simd import (
    LANES,
    Floats,
    Tile,
    absolute,
    any_nonzero,
    at_least,
    copysign,
    fma,
    inline,
    jit,
    load,
    log2,
    splat,
    store,
    zeros,
)

GROUP = 6
"""Channels read in one pass: B, C and the four heads of the flagship model."""

_LOW, _HIGH, _BOTH = range(3)
_FACES = np.where(np.array(VERTEX_SIGNS) > 0, _HIGH, _LOW)

Indices = NDArray[np.uint32]
Scratch = tuple[Floats, Indices, Floats, Indices]


def new_scratch() -> Scratch:
    """Room for the weights and cells of each axis and face, and for their products."""
    by_axis = host.empty(3, 3, CELLS + 1, LANES), np.empty((3, 3, CELLS + 2), np.uint32)
    return *by_axis, host.empty(8 * CELLS**3, LANES), np.empty(8 * CELLS**3, np.uint32)


@inline
def _index(offset: Tile) -> Tile:
    return fma(copysign(log2(fma(absolute(offset), 512.0, 1.0)), offset), 5 / 12, 4.5)


@inline
def _list_axis(local: Tile, size: float, axis: int, shared: bool, scratch: Scratch) -> None:
    """List the cells of one axis that have weight. A list's last entry is its length."""
    weights, cells, _, _ = scratch
    low, high = _index(-size / 2 - local), _index(size / 2 - local)
    for face in range(_BOTH if shared else _LOW, _BOTH + 1 if shared else _BOTH):
        count = 0
        for cell in range(CELLS):
            weight = at_least(1.0 - absolute((high if face == _HIGH else low) - cell), 0.0)
            if shared:
                weight = weight + at_least(1.0 - absolute(high - cell), 0.0)
            store(weights, (axis, face, count, 0), weight)
            cells[axis, face, count] = cell
            count += any_nonzero(weight)
        cells[axis, face, CELLS + 1] = count


@inline
def _list_cells(
    xyz: Floats, t: int, box: Floats, cos: float, sin: float, tables: int, scratch: Scratch
) -> int:
    """List the table rows that points t to t + 16 read, with their weights; return how many."""
    x = load(xyz, (0, t), 1) - box[0]
    y = load(xyz, (1, t), 1) - box[1]
    _list_axis(fma(x, cos, y * sin), box[3], 0, tables == 1, scratch)
    _list_axis(fma(x, -sin, y * cos), box[4], 1, tables == 1, scratch)
    _list_axis(load(xyz, (2, t), 1) - box[2], box[5], 2, tables == 1, scratch)

    weights, cells, products, rows = scratch
    count = np.uint32(0)
    for v in range(tables):
        fx, fy, fz = _BOTH, _BOTH, _BOTH
        if tables > 1:
            fx, fy, fz = _FACES[v, 0], _FACES[v, 1], _FACES[v, 2]
        for a in range(cells[2, fz, CELLS + 1]):
            for b in range(cells[1, fy, CELLS + 1]):
                weight = load(weights, (2, fz, a, 0), 1) * load(weights, (1, fy, b, 0), 1)
                row = ((v * CELLS + cells[2, fz, a]) * CELLS + cells[1, fy, b]) * CELLS
                for c in range(cells[0, fx, CELLS + 1]):
                    store(products, (count, 0), weight * load(weights, (0, fx, c, 0), 1))
                    rows[count] = row + cells[0, fx, c]
                    count = np.uint32(count + 1)
    return int(count)


@jit
def read_box(
    xyz: Floats, box: Floats, table: Floats, wanted: Indices, out: Floats, scratch: Scratch
) -> None:
    """Fill out (C, M) from xyz (3, M) and table (rows, C).

    `wanted` says how many of the first channels each 16 points need.
    """
    _, _, products, rows = scratch
    cos, sin = math.cos(box[6]), math.sin(box[6])
    for t in LANES * np.flatnonzero(wanted):
        count = _list_cells(xyz, t, box, cos, sin, len(table) // CELLS**3, scratch)
        for c in range(0, wanted[t // LANES], GROUP):
            sums = zeros(GROUP)
            for i in range(count):
                sums = fma(splat(table, (rows[i], c), GROUP), load(products, (i, 0), 1), sums)
            store(out, (c, t), sums)


@jit
def write_box(
    xyz: Floats, box: Floats, grad: Floats, wanted: Indices, dtable: Floats, scratch: Scratch
) -> None:
    """Add grad (C, M) to dtable (rows, C, 16), whose lanes are summed once at the end."""
    _, _, products, rows = scratch
    cos, sin = math.cos(box[6]), math.sin(box[6])
    for t in LANES * np.flatnonzero(wanted):
        count = _list_cells(xyz, t, box, cos, sin, len(dtable) // CELLS**3, scratch)
        for c in range(0, wanted[t // LANES], GROUP):
            given = load(grad, (c, t), GROUP)
            for i in range(count):
                at = rows[i], c, 0
                store(dtable, at, fma(given, load(products, (i, 0), 1), load(dtable, at, GROUP)))


@jit
def _forward(
    xyz: Floats, boxes: Floats, table: Floats, out: Floats, line: Floats, scratch: Scratch
) -> None:
    wanted = np.full(xyz.shape[1] // LANES, len(out), np.uint32)
    for k in range(len(boxes)):
        read_box(xyz, boxes[k], table, wanted, line, scratch)
        for c in range(len(out)):
            for t in range(out.shape[2]):
                out[c, k, t] = line[c, t]


@jit
def _backward(
    xyz: Floats, boxes: Floats, grad: Floats, dtable: Floats, line: Floats, scratch: Scratch
) -> None:
    wanted = np.full(xyz.shape[1] // LANES, len(grad), np.uint32)
    for k in range(len(boxes)):
        for c in range(len(grad)):
            for t in range(grad.shape[2]):
                line[c, t] = grad[c, k, t]
        write_box(xyz, boxes[k], line, wanted, dtable, scratch)


def whole_groups(channels: int) -> int:
    return -(-channels // GROUP) * GROUP


def table_rows(table: Tensor) -> Floats:
    """(..., C) as (rows, C), in whole groups of channels."""
    channels = table.shape[-1]
    return host.padded(pad(table, (0, whole_groups(channels) - channels)).flatten(0, -2))


def table_gradient(parts: Floats, channels: int) -> Tensor:
    """Sum (parts, scenes, rows, C, 16) into a gradient of shape (tables, 10, 10, 10, channels)."""
    rows = torch.from_numpy(parts).sum((0, 1, 4))[:, :channels]
    return rows.unflatten(0, (-1, CELLS, CELLS, CELLS)).contiguous()


def forward(points: Tensor, boxes: Tensor, table: Tensor) -> Tensor:
    (batch, M, _), K = points.shape, boxes.shape[1]
    xyz, frames, rows = host.padded(points.mT, -1), host.padded(boxes), table_rows(table)
    out = table.new_empty(batch, table.shape[-1], K, M)

    def work(part: int, s: int, first: int, end: int) -> None:
        line = host.empty(rows.shape[1], xyz.shape[2])
        _forward(
            xyz[s], frames[s, first:end], rows, out.numpy()[s, :, first:end], line, new_scratch()
        )

    host.run(work, batch, K)
    return out


def backward(points: Tensor, boxes: Tensor, grad: Tensor, tables: int) -> Tensor:
    batch, channels, K, _ = grad.shape
    xyz, frames, given = host.padded(points.mT, -1), host.padded(boxes), host.padded(grad)
    parts = host.parts_per_scene(batch, K)
    dtable = host.zeros(parts, batch, tables * CELLS**3, whole_groups(channels), LANES)

    def work(part: int, s: int, first: int, end: int) -> None:
        line = host.zeros(whole_groups(channels), xyz.shape[2])
        span = slice(first, end)
        _backward(xyz[s], frames[s, span], given[s, :, span], dtable[part, s], line, new_scratch())

    host.run(work, batch, K)
    return table_gradient(dtable, channels)
