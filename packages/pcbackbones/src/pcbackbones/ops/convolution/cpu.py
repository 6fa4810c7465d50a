"""Sparse convolution on a CPU. Rows are multiplied where they lie: no gathered copy is made."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from pcbackbones.ops.convolution.microkernel import LANES, MAX_VECTORS, ROWS, multiply_block
from pcbackbones.ops.host import Floats, jit
from pcbackbones.ops.threads import for_each

Indices = NDArray[np.int64]

_DEPTH = 128
"""Lines of a panel, so that it stays in the first cache."""
_BLOCK = 2048
"""Output rows of a job, so that they stay in the second."""


@jit
def _panel_width(columns: int) -> int:
    """How many of the remaining columns the next panel takes."""
    return LANES * min(MAX_VECTORS, 4 if columns >= 4 * LANES else 2 if columns >= 2 * LANES else 1)


@jit
def _multiply(
    a: tuple[Floats, Indices, Indices],
    panel: Floats,
    c: Floats,
    c_rows: Indices,
    shape: tuple[int, int, int],
) -> None:
    rows, depth, width = shape
    for first in range(0, rows, ROWS):
        if width == 4 * LANES:
            multiply_block(a, panel, (c, c_rows, first, rows), depth, 4)
        elif width == 2 * LANES:
            multiply_block(a, panel, (c, c_rows, first, rows), depth, 2)
        else:
            multiply_block(a, panel, (c, c_rows, first, rows), depth, 1)


@jit
def _convolve(
    features: Floats,
    weight: Floats,
    sources: NDArray[np.int32],
    out: Floats,
    job: tuple[int, int],
    panel: Floats,
) -> None:
    """Fill the job's rows of `out`, whose columns come in whole vectors, as the weight's do."""
    (_, inputs, columns), flat_in, flat_out = weight.shape, features.ravel(), out.ravel()
    reads, writes = np.zeros(_BLOCK + ROWS, np.int64), np.zeros(_BLOCK + ROWS, np.int64)
    steps = np.arange(inputs)
    start, end = job
    flat_out[start * columns : end * columns] = 0
    for offset in range(len(weight)):
        count = 0
        for row in range(start, end):
            source = sources[offset, row]
            reads[count], writes[count] = max(source, 0) * inputs, row * columns
            count += source >= 0
        column = 0
        while count and column < columns:
            width = _panel_width(columns - column)
            for line in range(0, inputs, _DEPTH):
                depth = min(_DEPTH, inputs - line)
                for j in range(depth):
                    given, packed = weight[offset, line + j, column:], panel[j * width :]
                    for n in range(width):
                        packed[n] = given[n]
                a = flat_in, reads, steps[line:]
                _multiply(a, panel, flat_out[column:], writes, (count, depth, width))
            column += width


@jit
def _weight_grad(
    features: Floats, grad: Floats, sources: NDArray[np.int32], out: Floats, panel: Floats
) -> None:
    """Fill one offset's (in, out) gradient: the same product, with the rows as its depth."""
    (inputs, columns), flat_in, flat_out = out.shape, features.ravel(), out.ravel()
    channels = np.minimum(np.arange(inputs + ROWS), inputs - 1)
    writes = channels * columns
    steps, rows = np.zeros(_DEPTH, np.int64), np.zeros(_DEPTH, np.int64)
    flat_out[:] = 0
    row = 0
    while row < len(sources):
        depth = 0
        while depth < _DEPTH and row < len(sources):
            steps[depth], rows[depth] = sources[row] * inputs, row
            depth += sources[row] >= 0
            row += 1
        column = 0
        while depth and column < columns:
            width = _panel_width(columns - column)
            for j in range(depth):
                given, packed = grad[rows[j], column:], panel[j * width :]
                for n in range(width):
                    packed[n] = given[n]
            a = flat_in, channels, steps
            _multiply(a, panel, flat_out[column:], writes, (inputs, depth, width))
            column += width


def _whole_vectors(tensor: Tensor) -> Floats:
    missing = -tensor.shape[-1] % LANES
    return (pad(tensor, (0, missing)) if missing else tensor).detach().numpy()


def _new_panel() -> Floats:
    return torch.empty(_DEPTH * MAX_VECTORS * LANES, dtype=torch.float32, device="cpu").numpy()


def convolve(features: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    rows, matrices = sources.shape[1], _whole_vectors(weight)
    out = features.new_empty(rows, matrices.shape[2])
    arrays = features.detach().numpy(), matrices, sources.numpy(), out.numpy()
    threads = torch.get_num_threads()
    count = -(-rows // (_BLOCK * threads)) * threads
    jobs = [(rows * i // count, rows * (i + 1) // count) for i in range(count)]
    for_each(lambda job: _convolve(*arrays, job, _new_panel()), jobs)
    return out[:, : weight.shape[2]].contiguous()


def weight_grad(features: Tensor, grad: Tensor, sources: Tensor) -> Tensor:
    inputs, given, maps = features.detach().numpy(), _whole_vectors(grad), sources.numpy()
    out = features.new_empty(len(sources), features.shape[1], given.shape[1])
    # The central offsets have the most pairs, so they go first.
    offsets = sorted(range(len(maps)), key=lambda k: abs(k - len(maps) // 2))
    for_each(lambda k: _weight_grad(inputs, given, maps[k], out.numpy()[k], _new_panel()), offsets)
    return out[..., : grad.shape[1]].contiguous()
