"""The scan on a CPU. Threads share out the tiles of 16 states."""

import numpy as np
import torch
from torch import Tensor

from issm.ops import host
from issm.ops.scan import tile
from issm.ops.simd import LANES, Floats, if_less, jit, load, store, zeros

STRIP = 8
"""Tiles that are copied in and out together. One alone would use a cache line of every page."""


@jit
def _take(rows: Floats, first: int, tiles: Floats) -> None:
    """Fill (tiles, M, 16) from (M, K), starting at tile `first`."""
    for t in range(len(rows)):
        for i in range(len(tiles)):
            store(tiles, (i, t, 0), load(rows, (t, (first + i) * LANES), 1))


@jit
def _put(rows: Floats, first: int, tiles: Floats) -> None:
    """The reverse of `_take`. It leaves the tiles zero."""
    for t in range(len(rows)):
        for i in range(len(tiles)):
            store(rows, (t, (first + i) * LANES), load(tiles, (i, t, 0), 1))
            store(tiles, (i, t, 0), zeros(1))


@jit
def _gates(own: Floats, i: int, A: float, step: int, always: tile.Flags) -> tile.Gates:
    dt, B, C = own[0, i, ::step], own[1, i, ::step], own[2, i, ::step]
    return tile.Gates(dt, A, B, C, always[::step], always[::step])


@jit
def _forward(
    inputs: tuple[Floats, ...],
    P: int,
    y: Floats,
    step: int,
    tiles: tuple[int, int],
    own: Floats,
    scratch: tile.Scratch,
) -> None:
    x, dt, A, B, C, h = inputs
    always = np.ones(len(dt), np.bool_)
    for first in range(tiles[0], tiles[1], STRIP):
        count = min(STRIP, tiles[1] - first)
        _take(B, first, own[1, :count])
        _take(C, first, own[2, :count])
        for head in range(len(x)):
            _take(dt[:, head], first, own[0, :count])
            for i in range(count):
                k, gates = (first + i) * LANES, _gates(own, i, A[head], step, always)
                tile.forward(
                    x[head, ::step], gates, h[head, k : k + LANES], y[head, ::step], P, scratch
                )


@jit
def _backward(
    inputs: tuple[Floats, ...],
    P: int,
    dy: Floats,
    gradients: tuple[Floats, ...],
    step: int,
    tiles: tuple[int, int],
    own: Floats,
    scratch: tile.Scratch,
) -> None:
    """`own` has room for dt, B and C, and then zeros for their gradients."""
    x, dt, A, B, C, h0 = inputs
    dx, ddt, dA, dB, dC, dh = gradients
    always = np.ones(len(dt), np.bool_)
    for first in range(tiles[0], tiles[1], STRIP):
        count = min(STRIP, tiles[1] - first)
        _take(B, first, own[1, :count])
        _take(C, first, own[2, :count])
        for head in range(len(x)):
            _take(dt[:, head], first, own[0, :count])
            for i in range(count):
                k, gates = (first + i) * LANES, _gates(own, i, A[head], step, always)
                dA[head] += tile.backward(
                    (x[head, ::step], gates, h0[head, k : k + LANES], P),
                    dy[head, ::step],
                    dh[head, k : k + LANES],
                    (dx[head, ::step], own[3, i, ::step], own[4, i, ::step], own[5, i, ::step]),
                    scratch,
                )
            _put(ddt[:, head], first, own[3, :count])
        _put(dB, first, own[4, :count])
        _put(dC, first, own[5, :count])


@jit
def _by_head(x: Floats, out: Floats, first: int, end: int) -> None:
    """Copy some steps of (M, H, P) into (H, M, whole vectors)."""
    (_, H, P), flat = x.shape, x.reshape(-1)
    lanes = load(np.arange(LANES).astype(np.float32), (0,), 1)
    for t in range(first, end):
        for head in range(H):
            for p in range(0, P, LANES):
                at = (t * H + head) * P + p
                if at + LANES <= len(flat):
                    store(out, (head, t, p), if_less(lanes, P - p, load(flat, (at,), 1), 0.0))
                else:
                    out[head, t, p:P], out[head, t, P:] = x[t, head, p:], 0


@jit
def _by_step(parts: Floats, out: Floats, scale: float, first: int, end: int) -> None:
    """Sum some steps of (parts, H, M, whole vectors) into (M, H, P)."""
    (_, H, P), flat, last = out.shape, out.reshape(-1), np.empty(LANES, np.float32)
    for t in range(first, end):
        for head in range(H):
            for p in range(0, P, LANES):
                at, total = (t * H + head) * P + p, zeros(1)
                for part in range(len(parts)):
                    total = total + load(parts, (part, head, t, p), 1)
                if at + LANES <= end * H * P:  # what spills over is written again later
                    store(flat, (at,), total * scale)
                else:
                    store(last, (0,), total * scale)
                    out[t, head, p:] = last[: P - p]


def by_head(x: Tensor) -> Floats:
    """(..., M, H, P) as (..., H, M, P), in whole vectors."""
    (*leading, M, H, P), given = x.shape, host.padded(x.flatten(0, -4))
    out = host.empty(len(given), H, M, host.whole_rows(P))
    host.run(lambda _, s, *span: _by_head(given[s], out[s], *span), len(given), M)
    return out.reshape(*leading, *out.shape[1:])


def by_step(parts: Floats, P: int, scale: float = 1.0) -> Tensor:
    """Sum (parts, scenes, H, M, whole vectors) over the parts, and undo `by_head`."""
    _, scenes, H, M, _ = parts.shape
    out = host.empty(scenes, M, H, P)
    host.run(lambda _, s, *span: _by_step(parts[:, s], out[s], scale, *span), scenes, M)
    return torch.from_numpy(out)


def by_state(h: Tensor) -> Floats:
    """A copy of (batch, H, P, K) as (batch, H, K, P), in whole vectors."""
    return host.padded(h.mT.clone(memory_format=torch.contiguous_format), -2, -1)


def forward(inputs: list[Tensor], reverse: bool) -> tuple[Tensor, Tensor]:
    x, dt, A, B, C, h0 = inputs
    M, step = x.shape[1], -1 if reverse else 1
    xs, h = by_head(x), by_state(h0)
    dts, Bs, Cs = (host.padded(gate, -1) for gate in (dt, B, C))
    tiles = h.shape[2] // LANES
    parts = host.parts_per_scene(len(x), tiles)
    y = host.empty(parts, *xs.shape)

    def work(part: int, s: int, first: int, end: int) -> None:
        arrays = xs[s], dts[s], host.padded(A), Bs[s], Cs[s], h[s]
        memory = host.empty(3, STRIP, M + 1, LANES)[:, :, :M], tile.new_scratch(M)
        y[part, s].fill(0)
        _forward(arrays, x.shape[-1], y[part, s], step, (first, end), *memory)

    host.run(work, len(x), tiles)
    return by_step(y, x.shape[-1]), host.trimmed(h.swapaxes(2, 3), h0)


def backward(inputs: list[Tensor], dy: Tensor, dh: Tensor, reverse: bool) -> list[Tensor]:
    x, dt, A, B, C, h0 = inputs
    M, step = x.shape[1], -1 if reverse else 1
    xs, dys, h, dh0 = by_head(x), by_head(dy), by_state(h0), by_state(dh)
    dts, Bs, Cs = (host.padded(gate, -1) for gate in (dt, B, C))
    tiles = h.shape[2] // LANES
    parts = host.parts_per_scene(len(x), tiles)
    dx, dA = host.empty(parts, *xs.shape), host.zeros(parts, len(x), len(A))
    ddt, dB, dC = (host.empty(*gate.shape) for gate in (dts, Bs, Cs))

    def work(part: int, s: int, first: int, end: int) -> None:
        arrays = xs[s], dts[s], host.padded(A), Bs[s], Cs[s], h[s]
        gradients = dx[part, s], ddt[s], dA[part, s], dB[s], dC[s], dh0[s]
        own = host.empty(6, STRIP, M + 1, LANES)
        own[3:].fill(0)
        memory = own[:, :, :M], tile.new_scratch(M)
        dx[part, s].fill(0)
        _backward(arrays, x.shape[-1], dys[s], gradients, step, (first, end), *memory)

    host.run(work, len(x), tiles)
    found = ddt, dA.sum((0, 1)), dB, dC, dh0.swapaxes(2, 3)
    return [by_step(dx, x.shape[-1]), *map(host.trimmed, found, inputs[1:])]
