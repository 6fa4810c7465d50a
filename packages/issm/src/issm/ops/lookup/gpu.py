"""The lookup in Triton: gathers from the table forwards, and a matrix product backwards.

Scattering gradients would have every thread adding to the same few cells. The product of the
dense weights with the gradients needs no atomics, and gives the same result on every run.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

from issm.ops.lookup.reference import CELLS
from issm.ops.planes import precision_for

FORWARD = {"BK": 1, "BM": 256, "num_warps": 4}
"""Boxes and points of a block."""
BACKWARD = {"BN": 32, "BC": 6, "num_warps": 8}
"""Pairs and channels of a block. Six channels of ten cells nearly fill a product's 64 columns."""
PARTS = 528
"""The most programs that share a table's gradient."""
QUAD = 4
"""Channels that one load fetches."""

_QUAD = tl.constexpr(QUAD)


@triton.jit
def _index(offset: tl.tensor) -> tl.tensor:
    distance = tl.log2(512.0 * tl.abs(offset) + 1.0) * (5.0 / 12.0)
    return 4.5 + tl.where(offset < 0, -distance, distance)


@triton.jit
def face_indices(point_ptr: tl.tensor, box_ptr: tl.tensor) -> tl.tensor:
    """The table indices of the low and the high face along x, y and z. A box is from `frames`."""
    x = tl.load(point_ptr) - tl.load(box_ptr)
    y = tl.load(point_ptr + 1) - tl.load(box_ptr + 1)
    z = tl.load(point_ptr + 2) - tl.load(box_ptr + 2)
    cos, sin = tl.load(box_ptr + 6), tl.load(box_ptr + 7)
    x, y = cos * x + sin * y, cos * y - sin * x
    hx, hy, hz = tl.load(box_ptr + 3), tl.load(box_ptr + 4), tl.load(box_ptr + 5)
    return (
        _index(-hx - x),
        _index(hx - x),
        _index(-hy - y),
        _index(hy - y),
        _index(-hz - z),
        _index(hz - z),
    )


@triton.jit
def _high_faces(vertex: tl.tensor) -> tl.tensor:
    """`VERTEX_SIGNS[vertex] > 0`."""
    return vertex % 4 < 2, (vertex + 1) % 4 < 2, vertex >= 4


@triton.jit
def _hat(index: tl.tensor, cell: tl.tensor) -> tl.tensor:
    return tl.maximum(1.0 - tl.abs(index - cell), 0.0)


@triton.jit
def _between(index: tl.tensor) -> tl.tensor:
    """The lower of the two cells around an index, and both weights. The cells are in the table."""
    cell = tl.minimum(tl.maximum(tl.floor(index), 0.0), 8.0)
    return cell.to(tl.int32), _hat(index, cell), _hat(index, cell + 1.0)


@triton.jit
def block_of_pairs(M: tl.tensor, K: tl.tensor, BK: tl.constexpr, BM: tl.constexpr) -> tl.tensor:
    """This program's scene, then its boxes, points and channels, each along an axis of its own.

    Points near each other read the same cells, so they are what a warp shares.
    """
    blocks = tl.cdiv(K, BK)
    k = tl.program_id(0) % blocks * BK + tl.arange(0, BK)[:, None, None]
    t = tl.program_id(1) * BM + tl.arange(0, BM)[None, :, None]
    c = tl.program_id(2) * _QUAD + tl.arange(0, _QUAD)[None, None, :]
    return (tl.program_id(0) // blocks).to(tl.int64), k, t, c


@triton.jit
def read_table(quads_ptr: tl.tensor, faces: tl.tensor, TABLES: tl.constexpr) -> tl.tensor:
    """The sum of the eight vertices' readings, for this program's channels of `in_quads`."""
    x0, x1, y0, y1, z0, z1 = faces
    quads_ptr += tl.program_id(2) * (TABLES * 1000 * _QUAD) + tl.arange(0, _QUAD)[None, None, :]
    sums = tl.zeros((x0.shape[0], x0.shape[1], _QUAD), tl.float32)
    for vertex in range(8):
        high_x, high_y, high_z = _high_faces(vertex)
        ix, left, right = _between(tl.where(high_x, x1, x0))
        iy, front, back = _between(tl.where(high_y, y1, y0))
        iz, below, above = _between(tl.where(high_z, z1, z0))
        first = quads_ptr + (((vertex % TABLES * 10 + iz) * 10 + iy) * 10 + ix) * _QUAD
        for edge in tl.static_range(4):
            weight = (above if edge // 2 else below) * (back if edge % 2 else front)
            cell = first + (edge // 2 * 100 + edge % 2 * 10) * _QUAD
            sums += tl.load(cell) * (left * weight)
            sums += tl.load(cell + _QUAD) * (right * weight)
    return sums


@triton.jit
def forward_kernel(
    points_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    quads_ptr: tl.tensor,
    out_ptr: tl.tensor,
    M: tl.tensor,
    K: tl.tensor,
    C: tl.tensor,
    TABLES: tl.constexpr,
    BK: tl.constexpr,
    BM: tl.constexpr,
) -> None:
    scene, k, t, c = block_of_pairs(M, K, BK, BM)
    point_ptr = points_ptr + (scene * M + tl.minimum(t, M - 1)) * 3
    box_ptr = boxes_ptr + (scene * K + tl.minimum(k, K - 1)) * 8
    sums = read_table(quads_ptr, face_indices(point_ptr, box_ptr), TABLES)
    tl.store(out_ptr + ((scene * C + c) * K + k) * M + t, sums, (c < C) & (k < K) & (t < M))


@triton.jit
def _weights(
    low: tl.tensor, high: tl.tensor, is_high: tl.tensor, cells: tl.tensor, SHARED: tl.constexpr
) -> tl.tensor:
    """(cells, points): the weights of both faces of an axis, or of the vertex's own."""
    if SHARED:
        return _hat(low[None, :], cells[:, None]) + _hat(high[None, :], cells[:, None])
    else:
        return _hat(tl.where(is_high, high, low)[None, :], cells[:, None])


@triton.jit(do_not_specialize=["batch"])
def backward_kernel(
    points_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    grad_ptr: tl.tensor,
    parts_ptr: tl.tensor,
    batch: tl.tensor,
    sizes: tl.tensor,
    strides: tl.tensor,
    ROW_IS_BOX: tl.constexpr,
    SHARED: tl.constexpr,
    PRECISION: tl.constexpr,
    BN: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    """The gradient is (batch, C, rows, columns): boxes and points, either way round."""
    C, rows, columns = sizes
    part, vertex = tl.program_id(0).to(tl.int64), tl.program_id(1)
    high_x, high_y, high_z = _high_faces(vertex)
    zy, xc = tl.arange(0, 128), tl.arange(0, 64)
    ix, c = xc // BC, tl.program_id(2) * BC + xc % BC
    is_cell = (ix < 10) & (c < C)

    sums = tl.zeros((128, 64), tl.float32)
    row = part
    while row < batch * rows:
        scene = row // rows
        row_ptr = grad_ptr + scene * strides[0] + c.to(tl.int64)[:, None] * strides[1]
        row_ptr += row % rows * strides[2]
        own = tl.zeros((128, 64), tl.float32)  # tensor cores round long sums towards 0
        for start in range(0, columns, BN):
            n = start + tl.arange(0, BN)
            column = scene * columns + tl.minimum(n, columns - 1)
            point, box = (column, row) if ROW_IS_BOX else (row, column)
            x0, x1, y0, y1, z0, z1 = face_indices(points_ptr + point * 3, boxes_ptr + box * 8)
            inside = is_cell[:, None] & (n < columns)[None, :]
            grad = tl.load(row_ptr + (n * strides[3])[None, :], inside, other=0.0)
            left = _weights(z0, z1, high_z, zy // 10, SHARED)
            left *= _weights(y0, y1, high_y, zy % 10, SHARED)
            right = _weights(x0, x1, high_x, ix, SHARED) * grad
            own = tl.dot(left, tl.trans(right), own, input_precision=PRECISION)
        sums += own
        row += tl.num_programs(0)
    cell = ((part * tl.num_programs(1) + vertex) * 100 + zy[:, None]) * 10 + ix[None, :]
    tl.store(parts_ptr + cell * C + c[None, :], sums, (zy < 100)[:, None] & is_cell[None, :])


def frames(boxes: Tensor) -> Tensor:
    """Centre, half size, and the cosine and sine of the yaw."""
    yaw = boxes[..., 6:]
    return torch.cat([boxes[..., :3], boxes[..., 3:6] / 2, yaw.cos(), yaw.sin()], -1).contiguous()


def in_quads(table: Tensor) -> Tensor:
    """(..., C) -> (C / 4, ..., 4), padded with zeros."""
    padded = F.pad(table, (0, -table.shape[-1] % QUAD))
    return padded.unflatten(-1, (-1, QUAD)).movedim(-2, 0).contiguous()


def forward(points: Tensor, boxes: Tensor, table: Tensor) -> Tensor:
    (batch, M, _), K, C = points.shape, boxes.shape[1], table.shape[-1]
    out, quads = table.new_empty(batch, C, K, M), in_quads(table)
    grid = batch * triton.cdiv(K, FORWARD["BK"]), triton.cdiv(M, FORWARD["BM"]), len(quads)
    tensors = points.contiguous(), frames(boxes), quads, out
    with torch.cuda.device_of(table):
        forward_kernel[grid](
            *tensors, M, K, C, len(table), **FORWARD, maxnreg=255, enable_fp_fusion=True
        )
    return out


def backward(points: Tensor, boxes: Tensor, grad: Tensor, tables: int) -> Tensor:
    return table_gradient(points.contiguous(), frames(boxes), grad, tables, precision_for(grad))


def table_gradient(
    points: Tensor, frames: Tensor, grad: Tensor, tables: int, precision: str
) -> Tensor:
    """`grad` is (batch, C, K, M), and is read along whichever of those two lies closer."""
    row_is_box = grad.stride(3) <= grad.stride(2)
    grad = grad if row_is_box else grad.mT
    batch, C, rows, columns = grad.shape
    grid = min(batch * rows, PARTS // tables), tables, triton.cdiv(C, BACKWARD["BC"])
    parts = grad.new_empty(*grid[:2], CELLS, CELLS, CELLS, C)
    with torch.cuda.device_of(grad):
        backward_kernel[grid](
            *(points, frames, grad, parts, batch, (C, rows, columns), grad.stride()),
            ROW_IS_BOX=row_is_box,
            SHARED=tables == 1,
            PRECISION=precision,
            **BACKWARD,
            num_stages=1,
            enable_fp_fusion=True,
        )
    return parts.sum(0)
