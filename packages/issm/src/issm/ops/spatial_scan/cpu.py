"""The fused operator on a CPU. Gates are made for 16 boxes at a time, and used while in cache."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from issm.ops import host
from issm.ops.lookup import cpu as lookup
from issm.ops.scan import cpu as scan
from issm.ops.scan import tile
from issm.ops.simd import (
    LANES,
    Floats,
    absolute,
    add_to,
    any_nonzero,
    at_least,
    at_most,
    exp,
    fma,
    if_less,
    jit,
    load,
    log1p,
    sqrt,
    store,
    total,
    transpose,
    zeros,
)
from issm.ops.spatial_scan.reference import FAINT, reach


class Scene(NamedTuple):
    """One scene's inputs, in whole vectors."""

    x: Floats  # (directions, H, M, P)
    bc: Floats  # (directions, M, 2)
    tau: Floats  # (M, H)
    A: Floats
    h: Floats  # (H, K, P)
    table: Floats
    alpha: float
    P: int  # before padding
    xyz: Floats  # (3, M)
    boxes: Floats  # (K, 7), not padded
    spheres: Floats  # (5, K): centre, reach, and 1 for a real box or 0 for padding


class Gradients(NamedTuple):
    x: Floats
    bc: Floats
    tau: Floats
    A: Floats
    h: Floats
    table: Floats
    alpha: Floats


class Memory(NamedTuple):
    """One thread's, for the gates of 16 boxes."""

    lines: Floats  # (16, C, M): the lookup, box by box
    spatial: Floats  # (C, M, 16): the same, step by step
    gap: Floats  # (M, 16): how far a point is within a box's reach, at most 0
    delay: Floats
    dt: Floats  # of one head
    bc: Floats  # (directions, 2, M, 16)
    near: tile.Flags  # (M,): whether a point changes any of the states
    reads: tile.Flags
    channels: lookup.Indices  # (M / 16,): how many of the table's the points need
    for_scan: tile.Scratch
    for_lookup: lookup.Scratch


def _new_memory(scene: Scene, states_only: bool) -> Memory:
    (directions, M, _), channels, steps = scene.bc.shape, scene.table.shape[1], scene.xyz.shape[1]
    new_lines = host.zeros if len(scene.boxes) % LANES else host.empty  # spare lanes must be finite
    return Memory(
        new_lines(LANES, channels, steps + LANES),  # the odd vector spreads rows over the cache
        host.empty(channels, steps, LANES),
        host.empty(M, LANES),
        host.empty(M, LANES),
        host.empty(M, LANES),
        host.empty(directions, 2, M, LANES),
        np.empty(M, np.bool_),
        np.full(M, not states_only),
        np.empty(steps // LANES, np.uint32),
        tile.new_scratch(M),
        lookup.new_scratch(),
    )


@jit
def _shared_gates(scene: Scene, k: int, memory: Memory) -> None:
    """Make all that the heads share, for boxes k to k + 16."""
    xyz, bc, spheres = scene.xyz, scene.bc, scene.spheres
    lines, spatial, gaps, delay, _, gates, near, reads, channels, _, for_lookup = memory
    channels[:] = 2 * reads[0]  # a far point needs C at most
    for t in range(len(near)):
        x = load(spheres, (0, k), 1) - xyz[0, t]
        y = load(spheres, (1, k), 1) - xyz[1, t]
        z = load(spheres, (2, k), 1) - xyz[2, t]
        gap = at_most(load(spheres, (3, k), 1) - sqrt(fma(x, x, fma(y, y, z * z))), 0.0)
        log_delay, is_real = gap * scene.alpha, load(spheres, (4, k), 1)
        near[t] = any_nonzero(if_less(log_delay, FAINT, 0.0, is_real))
        if near[t]:
            store(gaps, (t, 0), gap)
            store(delay, (t, 0), exp(log_delay) * is_real)
            channels[t // LANES] = 2 + len(scene.A)

    for lane in range(min(LANES, len(scene.boxes) - k)):
        lookup.read_box(xyz, scene.boxes[k + lane], scene.table, channels, lines[lane], for_lookup)
    for c in range(2 + len(scene.A)):
        channel = lines[:, c]
        for start in LANES * np.flatnonzero(channels > c):
            store(spatial, (c, start, 0), transpose(load(channel, (0, start), LANES)))
    for d in range(len(bc)):
        for c in range(2):
            for t in range(len(near)):
                store(gates, (d, c, t, 0), load(spatial, (c, t, 0), 1) + bc[d, t, c])


@jit
def _step_sizes(scene: Scene, head: int, memory: Memory) -> None:
    """Fill dt for one head, and replace its channel of `spatial` by the slope of dt in it."""
    spatial, tau, delay, dt = memory.spatial[2 + head], scene.tau[:, head], memory.delay, memory.dt
    for t in np.flatnonzero(memory.near):
        raw, scale = load(spatial, (t, 0), 1) + tau[t], load(delay, (t, 0), 1)
        small = exp(0.0 - absolute(raw))
        store(dt, (t, 0), (at_least(raw, 0.0) + log1p(small)) * scale)
        store(spatial, (t, 0), if_less(raw, 0.0, small, 1.0) / (small + 1.0) * scale)


@jit
def _gates(scene: Scene, head: int, d: int, memory: Memory) -> tile.Gates:
    step = 1 - 2 * d
    B, C, near = memory.bc[d, 0, ::step], memory.bc[d, 1, ::step], memory.near[::step]
    return tile.Gates(memory.dt[::step], scene.A[head], B, C, near, memory.reads[::step])


@jit
def _forward(scene: Scene, y: Floats, h: Floats, part: int, parts: int, memory: Memory) -> None:
    """Parts take tiles in turn, since neighbouring ones have about as much work."""
    for k in range(part * LANES, len(scene.boxes), parts * LANES):
        _shared_gates(scene, k, memory)
        for head in range(len(scene.A)):
            _step_sizes(scene, head, memory)
            for d in range(len(scene.x)):
                step, state = 1 - 2 * d, scene.h[head, k : k + LANES].copy()
                x, gates = scene.x[d, head, ::step], _gates(scene, head, d, memory)
                tile.forward(x, gates, state, y[head, ::step], scene.P, memory.for_scan)
                _add(h[head, k : k + LANES], state)


@jit
def _add(target: Floats, source: Floats) -> None:
    for i in range(len(source)):
        for j in range(0, source.shape[1], LANES):
            add_to(target, (i, j), load(source, (i, j), 1))


@jit
def _backward(
    scene: Scene,
    given: tuple[Floats, Floats],
    grad: Gradients,
    part: int,
    parts: int,
    memory: Memory,
    work: Floats,
) -> None:
    """`work` is zero between tiles. It holds the gradients of B and C by direction, then of dt."""
    (dy, dh), ddt = given, work[-1]
    for k in range(part * LANES, len(scene.boxes), parts * LANES):
        _shared_gates(scene, k, memory)
        for head in range(len(scene.A)):
            _step_sizes(scene, head, memory)
            for d in range(len(scene.x)):
                step, gates = 1 - 2 * d, _gates(scene, head, d, memory)
                dgates = ddt[::step], work[2 * d, ::step], work[2 * d + 1, ::step]
                adjoint = dh[head, k : k + LANES].copy()
                grad.A[head] += tile.backward(
                    (scene.x[d, head, ::step], gates, scene.h[head, k : k + LANES], scene.P),
                    dy[head, ::step],
                    adjoint,
                    (grad.x[d, head, ::step], *dgates),
                    memory.for_scan,
                )
                _add(grad.h[head, k : k + LANES], adjoint)
            _step_size_gradients(head, ddt, grad, memory)
        _shared_gradients(scene, k, work, grad, memory)


@jit
def _step_size_gradients(head: int, ddt: Floats, grad: Gradients, memory: Memory) -> None:
    """Turn one head's channel of `spatial` into its own gradient, and clear ddt."""
    spatial, dt, gap, near = memory.spatial[2 + head], memory.dt, memory.gap, memory.near
    dalpha, dtau = zeros(1), grad.tau
    for t in range(len(near)):
        draw = zeros(1)
        if near[t]:
            given = load(ddt, (t, 0), 1)
            draw = given * load(spatial, (t, 0), 1)
            dalpha = fma(given * load(dt, (t, 0), 1), load(gap, (t, 0), 1), dalpha)
            dtau[t, head] += total(draw)
            store(ddt, (t, 0), zeros(1))
        store(spatial, (t, 0), draw)
    grad.alpha[0] += total(dalpha)


@jit
def _shared_gradients(scene: Scene, k: int, work: Floats, grad: Gradients, memory: Memory) -> None:
    """Pass the gradients of B and C on, clear them, and pass those of all channels to the table."""
    lines, spatial, M, dbc = memory.lines, memory.spatial, len(memory.near), grad.bc
    for t in range(M):
        for c in range(2):
            both = zeros(1)
            for d in range(len(dbc)):
                given = load(work, (2 * d + c, t, 0), 1)
                dbc[d, t, c] += total(given)
                both = both + given
                store(work, (2 * d + c, t, 0), zeros(1))
            store(spatial, (c, t, 0), both)

    spatial[:, M:] = 0
    for c in range(2 + len(scene.A)):
        channel = lines[:, c]
        for start in LANES * np.flatnonzero(memory.channels > c - c % lookup.GROUP):
            store(channel, (0, start), transpose(load(spatial, (c, start, 0), LANES)))
    for lane in range(min(LANES, len(scene.boxes) - k)):
        box, channels = scene.boxes[k + lane], memory.channels
        lookup.write_box(scene.xyz, box, lines[lane], channels, grad.table, memory.for_lookup)


def _scenes(*inputs: Tensor) -> list[Scene]:
    x, bc, tau, A, h0, table, alpha, points, boxes = inputs
    radius = reach(boxes)[..., None]
    spheres = torch.cat([boxes[..., :3], radius, torch.ones_like(radius)], -1)
    shared: dict[str, Any] = {
        "A": host.padded(A),
        "table": lookup.table_rows(table),
        "alpha": np.float32(alpha),
        "P": x.shape[-1],
    }
    own = {
        "x": scan.by_head(x.transpose(0, 1)),
        "bc": host.padded(bc.transpose(0, 1)),
        "tau": host.padded(tau),
        "h": scan.by_state(h0),
        "xyz": host.padded(points.mT, -1),
        "boxes": host.padded(boxes),
        "spheres": host.padded(spheres.mT, -1),
    }
    return [Scene(**shared, **{name: own[name][s] for name in own}) for s in range(len(points))]


def forward(inputs: list[Tensor], states_only: bool) -> tuple[Tensor, Tensor]:
    x, h0, scenes = inputs[0], inputs[4], _scenes(*inputs)
    tiles = scenes[0].h.shape[1] // LANES
    parts = host.parts_per_scene(len(scenes), tiles)
    y = host.empty(parts, len(scenes), *scenes[0].x.shape[1:])
    h = host.zeros(len(scenes), *scenes[0].h.shape)

    def work(part: int, s: int, *_: int) -> None:
        y[part, s].fill(0)
        _forward(scenes[s], y[part, s], h[s], part, parts, _new_memory(scenes[s], states_only))

    host.run(work, len(scenes), tiles)
    means = host.trimmed(h.swapaxes(2, 3), h0).div_(len(x))
    return means.new_empty(0) if states_only else scan.by_step(y, x.shape[-1], 1 / len(x)), means


def backward(inputs: list[Tensor], dy: Tensor | None, dh: Tensor) -> list[Tensor]:
    x, bc, tau, A, h0, table, *_ = inputs
    scenes = _scenes(*inputs)
    dys = scan.by_head(torch.empty_like(x[0]) if dy is None else dy / len(x))
    dhs = scan.by_state(dh / len(x))
    one, tiles = scenes[0], dhs.shape[2] // LANES
    parts = host.parts_per_scene(len(scenes), tiles)
    shapes = [a.shape for a in one[:5]] + [(*one.table.shape, LANES), (1,)]
    grads = Gradients(*(host.empty(parts, len(scenes), *shape) for shape in shapes))

    def work(part: int, s: int, *_: int) -> None:
        own = Gradients(*(grad[part, s] for grad in grads))
        for grad in own:
            grad.fill(0)
        gates = host.zeros(2 * len(x) + 1, x.shape[2], LANES)
        memory = _new_memory(scenes[s], states_only=dy is None)
        _backward(scenes[s], (dys[s], dhs[s]), own, part, parts, memory, gates)

    host.run(work, len(scenes), tiles)
    return [
        torch.stack([scan.by_step(grads.x[:, :, d], x.shape[-1]) for d in range(len(x))]),
        host.trimmed(host.summed(grads.bc).swapaxes(0, 1), bc),
        host.trimmed(host.summed(grads.tau), tau),
        host.trimmed(grads.A.sum((0, 1)), A),
        host.trimmed(host.summed(grads.h).swapaxes(2, 3), h0),
        lookup.table_gradient(grads.table, table.shape[-1])[0],
        torch.from_numpy(grads.alpha).sum(),
    ]
