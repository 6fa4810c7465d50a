"""The scan on a CPU: the plain recurrence, with a block of the state in registers.

Work is cut into tiles of 16 states of one head. A tile's gates are (M, 16) arrays, and the other
direction is the same code on reversed views.
"""

import numpy as np
import torch
from torch import Tensor

from issm.ops import host
from issm.ops.simd import (
    LANES,
    Floats,
    add_to,
    dot,
    exp,
    fma,
    jit,
    load,
    splat,
    store,
    total,
    zeros,
)

ROWS = 8
"""Vectors of state that stay in registers."""
CHUNK = 32
"""Steps whose inputs, gates and outputs fit in the first cache together."""


@jit
def _sum_over_states(
    decay: Floats, write: Floats, x: Floats, read: Floats, h: Floats, y: Floats
) -> None:
    """Advance h (16, P), and add `sum over k of read[t, k] * h[k, p]` to y (M, P)."""
    for start in range(0, len(x), CHUNK):
        for k in range(0, LANES, ROWS):
            for p in range(0, h.shape[1], LANES):
                state = load(h, (k, p), ROWS)
                for t in range(start, min(start + CHUNK, len(x))):
                    news = splat(write, (t, k), ROWS) * load(x, (t, p), 1)
                    state = fma(splat(decay, (t, k), ROWS), state, news)
                    add_to(y, (t, p), dot(splat(read, (t, k), ROWS), state))
                store(h, (k, p), state)


@jit
def _sum_over_channels(
    decay: Floats, write: Floats, x: Floats, read: Floats, h: Floats, y: Floats
) -> None:
    """Advance h (P, 16), and add `sum over p of read[t, p] * h[p, k]` to y (M, 16)."""
    for start in range(0, len(x), CHUNK):
        for p in range(0, len(h), ROWS):
            state = load(h, (p, 0), ROWS)
            for t in range(start, min(start + CHUNK, len(x))):
                news = load(write, (t, 0), 1) * splat(x, (t, p), ROWS)
                state = fma(load(decay, (t, 0), 1), state, news)
                add_to(y, (t, 0), dot(splat(read, (t, p), ROWS), state))
            store(h, (p, 0), state)


@jit
def _gates(dt: Floats, A: float, B: Floats, decay: Floats, write: Floats) -> None:
    for t in range(len(dt)):
        step = load(dt, (t, 0), 1)
        store(decay, (t, 0), exp(step * A))
        store(write, (t, 0), step * load(B, (t, 0), 1))


def scratch_for(steps: int) -> Floats:
    return host.empty(4, steps + 1, LANES)


@jit
def tile_forward(
    x: Floats, dt: Floats, A: float, B: Floats, C: Floats, h: Floats, y: Floats, scratch: Floats
) -> None:
    """Advance h (16, P) in place, and add the tile's share to y (M, P)."""
    decay, write = scratch[0], scratch[1]
    _gates(dt, A, B, decay, write)
    _sum_over_states(decay, write, x, C, h, y)


@jit
def tile_backward(
    inputs: tuple[Floats, Floats, float, Floats, Floats, Floats],
    dy: Floats,
    dh: Floats,
    gradients: tuple[Floats, Floats, Floats, Floats],
    scratch: Floats,
) -> float:
    """Add to the gradients of x, dt, B and C, turn dh (16, P) into that of h0, and return A's.

    The adjoint state obeys the same recurrence backwards, with C and dy for the gate and the
    input, and with each decay applied one step later.
    """
    x, dt, A, B, C, h0 = inputs
    dx, ddt, dB, dC = gradients
    M = len(x)
    decay, write, dwrite, dread = scratch[0], scratch[1], scratch[2], scratch[3]
    _gates(dt, A, B, decay, write)
    decay[M] = 1
    for t in range(M):
        store(dwrite, (t, 0), zeros(1))
        store(dread, (t, 0), zeros(1))

    h = np.ascontiguousarray(h0.T)
    _sum_over_channels(decay[:M][::1], write[:M][::1], x, dy, h.copy(), dread[:M][::1])
    later, back = decay[M:0:-1], dwrite[:M][::-1]
    _sum_over_channels(later, C[::-1], dy[::-1], x[::-1], np.ascontiguousarray(dh.T), back)
    _sum_over_states(later, C[::-1], dy[::-1], write[:M][::-1], dh, dx[::-1])

    # The gradient of a step's log decay is the product of the state and its adjoint there. That
    # changes only by what each step writes and reads, so it is a running sum.
    dlog = np.zeros(LANES, np.float32)
    for k in range(LANES):
        for p in range(dh.shape[1]):
            dh[k, p] *= decay[0, k]
            dlog[k] += dh[k, p] * h0[k, p]
    running, dA = load(dlog, (0,), 1), zeros(1)
    for t in range(M):
        step, written, read = load(dt, (t, 0), 1), load(dwrite, (t, 0), 1), load(dread, (t, 0), 1)
        add_to(ddt, (t, 0), fma(running, A, written * load(B, (t, 0), 1)))
        add_to(dB, (t, 0), written * step)
        add_to(dC, (t, 0), read)
        dA = fma(running, step, dA)
        running = running + (written * load(write, (t, 0), 1) - read * load(C, (t, 0), 1))
    return total(dA)


@jit
def _copy(source: Floats, target: Floats) -> None:
    """Tiles are worked on in copies, since rows a whole K apart evict each other from the cache."""
    for t in range(len(source)):
        store(target, (t, 0), load(source, (t, 0), 1))


@jit
def _forward(
    inputs: tuple[Floats, ...], y: Floats, step: int, first: int, end: int, buffers: Floats
) -> None:
    x, dt, A, B, C, h = inputs
    tile_B, tile_C, scratch = buffers[0, :-1], buffers[1, :-1], buffers[2:]
    for k in range(first * LANES, end * LANES, LANES):
        _copy(B[:, k:], tile_B)
        _copy(C[:, k:], tile_C)
        for head in range(len(x)):
            steps, state = dt[::step, head, k:], h[head, k : k + LANES]
            b, c = tile_B[::step], tile_C[::step]
            tile_forward(x[head, ::step], steps, A[head], b, c, state, y[head, ::step], scratch)


@jit
def _backward(
    inputs: tuple[Floats, ...],
    dy: Floats,
    gradients: tuple[Floats, ...],
    step: int,
    first: int,
    end: int,
    buffers: Floats,
) -> None:
    x, dt, A, B, C, h0 = inputs
    dx, ddt, dA, dB, dC, dh = gradients
    gates, dgates, scratch = buffers[:3, :-1], buffers[3:6, :-1], buffers[6:]
    for k in range(first * LANES, end * LANES, LANES):
        _copy(B[:, k:], gates[1])
        _copy(C[:, k:], gates[2])
        buffers[4:6].fill(0)
        for head in range(len(x)):
            _copy(dt[:, head, k:], gates[0])
            buffers[3].fill(0)
            own = gates[0, ::step], A[head], gates[1, ::step], gates[2, ::step]
            dA[head] += tile_backward(
                (x[head, ::step], *own, h0[head, k : k + LANES]),
                dy[head, ::step],
                dh[head, k : k + LANES],
                (dx[head, ::step], dgates[0, ::step], dgates[1, ::step], dgates[2, ::step]),
                scratch,
            )
            _copy(dgates[0], ddt[:, head, k:])
        _copy(dgates[1], dB[:, k:])
        _copy(dgates[2], dC[:, k:])


def by_head(x: Tensor) -> Floats:
    """(..., M, H, P) as (..., H, M, P), in whole vectors."""
    return host.padded(x.transpose(-2, -3), -1)


def by_state(h: Tensor) -> Floats:
    """A copy of (batch, H, P, K) as (batch, H, K, P), in whole vectors."""
    return host.padded(h.mT.clone(memory_format=torch.contiguous_format), -2, -1)


def forward(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor, reverse: bool
) -> tuple[Tensor, Tensor]:
    xs, h = by_head(x), by_state(h0)
    dts, Bs, Cs = (host.padded(gate, -1) for gate in (dt, B, C))
    tiles = h.shape[2] // LANES
    parts = host.parts_per_scene(len(x), tiles)
    y = host.zeros(parts, *xs.shape)

    def work(part: int, s: int, first: int, end: int) -> None:
        inputs = xs[s], dts[s], host.padded(A), Bs[s], Cs[s], h[s]
        buffers = host.empty(6, x.shape[1] + 1, LANES)
        _forward(inputs, y[part, s], -1 if reverse else 1, first, end, buffers)

    host.run(work, len(x), parts, tiles)
    return host.trimmed(host.summed(y).swapaxes(1, 2), x), host.trimmed(h.swapaxes(2, 3), h0)


def backward(
    x: Tensor,
    dt: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    h0: Tensor,
    dy: Tensor,
    dh: Tensor,
    reverse: bool,
) -> list[Tensor]:
    xs, dys, h, dh0 = by_head(x), by_head(dy), by_state(h0), by_state(dh)
    dts, Bs, Cs = (host.padded(gate, -1) for gate in (dt, B, C))
    tiles = h.shape[2] // LANES
    parts = host.parts_per_scene(len(x), tiles)
    dx, dA = host.zeros(parts, *xs.shape), host.zeros(parts, len(x), len(A))
    ddt, dB, dC = (host.empty(*gate.shape) for gate in (dts, Bs, Cs))

    def work(part: int, s: int, first: int, end: int) -> None:
        inputs = xs[s], dts[s], host.padded(A), Bs[s], Cs[s], h[s]
        gradients = dx[part, s], ddt[s], dA[part, s], dB[s], dC[s], dh0[s]
        buffers = host.empty(10, x.shape[1] + 1, LANES)
        _backward(inputs, dys[s], gradients, -1 if reverse else 1, first, end, buffers)

    host.run(work, len(x), parts, tiles)
    found = host.summed(dx).swapaxes(1, 2), ddt, dA.sum((0, 1)), dB, dC, dh0.swapaxes(2, 3)
    return [host.trimmed(*pair) for pair in zip(found, (x, dt, A, B, C, h0), strict=True)]
