"""The lookup in Triton: gathers from the table forwards, and a matrix product backwards.

Scattering gradients would have every thread adding to the same few cells. The product of the
dense weights with the gradients needs no atomics, and gives the same result on every run.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from issm.ops.lookup.reference import CELLS

FORWARD_BLOCKS = {"BM": 256, "BC": 4}
BACKWARD_BLOCKS = {"BM": 32, "BC": 6}
"""Points and channels of a block. Six channels of ten cells nearly fill a product's 64 columns."""
BOXES_A_PROGRAM = 4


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
def read_table(
    channel_ptr: tl.tensor, C: tl.tensor, tables: tl.tensor, faces: tl.tensor, sums: tl.tensor
) -> tl.tensor:
    """Add the eight vertices' readings of some of a table's C channels to `sums`."""
    x0, x1, y0, y1, z0, z1 = faces
    for vertex in range(8):
        high_x, high_y, high_z = _high_faces(vertex)
        ix, left, right = _between(tl.where(high_x, x1, x0))
        iy, front, back = _between(tl.where(high_y, y1, y0))
        iz, below, above = _between(tl.where(high_z, z1, z0))
        first = channel_ptr + (((vertex % tables * 10 + iz) * 10 + iy) * 10 + ix) * C
        for edge in tl.static_range(4):
            weight = (above if edge // 2 else below) * (back if edge % 2 else front)
            cell = first + (edge // 2 * 100 + edge % 2 * 10) * C
            sums += (tl.load(cell) * left + tl.load(cell + C) * right) * weight
    return sums


@triton.jit
def forward_kernel(
    points_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    table_ptr: tl.tensor,
    out_ptr: tl.tensor,
    M: tl.tensor,
    K: tl.tensor,
    C: tl.tensor,
    tables: tl.tensor,
    BM: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    box = tl.program_id(0).to(tl.int64)
    scene = box // K
    t = tl.program_id(1) * BM + tl.arange(0, BM)
    c = tl.program_id(2) * BC + tl.arange(0, BC)
    point_ptr = points_ptr + (scene * M + tl.minimum(t, M - 1))[None, :] * 3
    faces, sums = face_indices(point_ptr, boxes_ptr + box * 8), tl.zeros((BC, BM), tl.float32)
    sums = read_table(table_ptr + tl.minimum(c, C - 1)[:, None], C, tables, faces, sums)
    at = ((scene * C + c[:, None]) * K + box % K) * M + t[None, :]
    tl.store(out_ptr + at, sums, (c < C)[:, None] & (t < M)[None, :])


@triton.jit
def _weights(
    low: tl.tensor, high: tl.tensor, is_high: tl.tensor, cells: tl.tensor, SHARED: tl.constexpr
) -> tl.tensor:
    """(cells, points): the weights of both faces of an axis, or of the vertex's own."""
    if SHARED:
        return _hat(low[None, :], cells[:, None]) + _hat(high[None, :], cells[:, None])
    else:
        return _hat(tl.where(is_high, high, low)[None, :], cells[:, None])


@triton.jit
def backward_kernel(
    points_ptr: tl.tensor,
    boxes_ptr: tl.tensor,
    grad_ptr: tl.tensor,
    parts_ptr: tl.tensor,
    M: tl.tensor,
    K: tl.tensor,
    C: tl.tensor,
    boxes: tl.tensor,
    SHARED: tl.constexpr,
    BB: tl.constexpr,
    BM: tl.constexpr,
    BC: tl.constexpr,
) -> None:
    part, vertex = tl.program_id(0).to(tl.int64), tl.program_id(1)
    high_x, high_y, high_z = _high_faces(vertex)
    zy, column = tl.arange(0, 128), tl.arange(0, 64)
    ix, c = column // BC, tl.program_id(2) * BC + column % BC
    in_column = (ix < 10) & (c < C)

    sums = tl.zeros((128, 64), tl.float32)
    box = part * BB
    while box < tl.minimum((part + 1) * BB, boxes):
        scene = box // K
        start = 0
        while start < M:
            t = start + tl.arange(0, BM)
            point_ptr = points_ptr + (scene * M + tl.minimum(t, M - 1)) * 3
            x0, x1, y0, y1, z0, z1 = face_indices(point_ptr, boxes_ptr + box * 8)
            at = ((scene * C + c[:, None]) * K + box % K) * M + t[None, :]
            grad = tl.load(grad_ptr + at, in_column[:, None] & (t < M)[None, :], other=0.0)
            left = _weights(z0, z1, high_z, zy // 10, SHARED)
            left *= _weights(y0, y1, high_y, zy % 10, SHARED)
            right = _weights(x0, x1, high_x, ix, SHARED) * grad
            sums += tl.dot(left, tl.trans(right), input_precision="tf32x3")
            start += BM
        box += 1
    row = ((part * tl.num_programs(1) + vertex) * 100 + zy[:, None]) * 10 + ix[None, :]
    tl.store(parts_ptr + row * C + c[None, :], sums, (zy < 100)[:, None] & in_column[None, :])


def frames(boxes: Tensor) -> Tensor:
    """Centre, half size, and the cosine and sine of the yaw."""
    yaw = boxes[..., 6:]
    return torch.cat([boxes[..., :3], boxes[..., 3:6] / 2, yaw.cos(), yaw.sin()], -1).contiguous()


def forward(points: Tensor, boxes: Tensor, table: Tensor) -> Tensor:
    (batch, M, _), K, C = points.shape, boxes.shape[1], table.shape[-1]
    out = table.new_empty(batch, C, K, M)
    blocks = FORWARD_BLOCKS | {"BC": min(FORWARD_BLOCKS["BC"], triton.next_power_of_2(C))}
    grid = batch * K, triton.cdiv(M, blocks["BM"]), triton.cdiv(C, blocks["BC"])
    tensors = points.contiguous(), frames(boxes), table.contiguous(), out
    with torch.cuda.device_of(table):
        forward_kernel[grid](*tensors, M, K, C, len(table), **blocks, enable_fp_fusion=True)
    return out


def backward(points: Tensor, boxes: Tensor, grad: Tensor, tables: int) -> Tensor:
    batch, C, K, M = grad.shape
    grid = triton.cdiv(batch * K, BOXES_A_PROGRAM), tables, triton.cdiv(C, BACKWARD_BLOCKS["BC"])
    parts = grad.new_empty(*grid[:2], CELLS, CELLS, CELLS, C)
    tensors = points.contiguous(), frames(boxes), grad.contiguous(), parts
    with torch.cuda.device_of(grad):
        backward_kernel[grid](
            *tensors,
            M,
            K,
            C,
            batch * K,
            tables == 1,
            BOXES_A_PROGRAM,
            **BACKWARD_BLOCKS,
            enable_fp_fusion=True,
            num_warps=8,
        )
    return parts.sum(0)
