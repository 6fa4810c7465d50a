"""The fused operator on a CPU. Gates are made for 16 boxes at a time, and used while in cache."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from issm.ops import host
from issm.ops.lookup import cpu as lookup
from issm.ops.scan import cpu as scan
from issm.ops.simd import (
    LANES,
    Floats,
    absolute,
    add_to,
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
from issm.ops.spatial_scan.reference import reach


class Scene(NamedTuple):
    """One scene's inputs, in whole vectors."""

    x: Floats  # (directions, H, M, P)
    bc: Floats  # (directions, M, 2)
    tau: Floats  # (M, H)
    A: Floats
    h: Floats  # (H, K, P)
    table: Floats
    alpha: float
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


class Tile(NamedTuple):
    """One thread's memory for the gates of 16 boxes."""

    lines: Floats  # (16, C, M): the lookup, box by box
    spatial: Floats  # (C, M, 16): the same, step by step
    gap: Floats  # (M, 16): how far a point is within a box's reach, at most 0
    delay: Floats
    dt: Floats  # of one head
    bc: Floats  # (directions, 2, M, 16)
    for_scan: Floats
    for_lookup: lookup.Scratch


def _new_tile(scene: Scene) -> Tile:
    (directions, M, _), channels, steps = scene.bc.shape, scene.table.shape[1], scene.xyz.shape[1]
    return Tile(
        host.zeros(LANES, channels, steps + LANES),  # the odd vector spreads rows over the cache
        host.empty(channels, steps, LANES),
        host.empty(M, LANES),
        host.empty(M, LANES),
        host.empty(M, LANES),
        host.empty(directions, 2, M, LANES),
        scan.scratch_for(M),
        lookup.new_scratch(),
    )


@jit
def _shared_gates(scene: Scene, k: int, tile: Tile) -> None:
    """Make all that the heads share, for boxes k to k + 16."""
    xyz, bc, spheres, lines, spatial = scene.xyz, scene.bc, scene.spheres, tile.lines, tile.spatial
    for lane in range(min(LANES, len(scene.boxes) - k)):
        lookup.read_box(xyz, scene.boxes[k + lane], scene.table, lines[lane], tile.for_lookup)
    for c in range(2 + len(scene.A)):
        channel = lines[:, c]
        for t in range(0, xyz.shape[1], LANES):
            store(spatial, (c, t, 0), transpose(load(channel, (0, t), LANES)))

    gaps, delay, gates = tile.gap, tile.delay, tile.bc
    for t in range(len(delay)):
        x = load(spheres, (0, k), 1) - xyz[0, t]
        y = load(spheres, (1, k), 1) - xyz[1, t]
        z = load(spheres, (2, k), 1) - xyz[2, t]
        gap = at_most(load(spheres, (3, k), 1) - sqrt(fma(x, x, fma(y, y, z * z))), 0.0)
        store(gaps, (t, 0), gap)
        store(delay, (t, 0), exp(gap * scene.alpha) * load(spheres, (4, k), 1))
        for d in range(len(bc)):
            for c in range(2):
                store(gates, (d, c, t, 0), load(spatial, (c, t, 0), 1) + bc[d, t, c])


@jit
def _step_sizes(spatial: Floats, tau: Floats, delay: Floats, dt: Floats) -> None:
    """Fill dt for one head, and replace `spatial` by the slope of dt in it."""
    for t in range(len(dt)):
        raw, scale = load(spatial, (t, 0), 1) + tau[t], load(delay, (t, 0), 1)
        small = exp(0.0 - absolute(raw))
        store(dt, (t, 0), (at_least(raw, 0.0) + log1p(small)) * scale)
        store(spatial, (t, 0), if_less(raw, 0.0, small, 1.0) / (small + 1.0) * scale)


@jit
def _forward(scene: Scene, y: Floats, h: Floats, first: int, end: int, tile: Tile) -> None:
    for k in range(first * LANES, end * LANES, LANES):
        _shared_gates(scene, k, tile)
        for head in range(len(scene.A)):
            _step_sizes(tile.spatial[2 + head], scene.tau[:, head], tile.delay, tile.dt)
            for d in range(len(scene.x)):
                step = 1 - 2 * d
                state = scene.h[head, k : k + LANES].copy()
                scan.tile_forward(
                    scene.x[d, head, ::step],
                    tile.dt[::step],
                    scene.A[head],
                    tile.bc[d, 0, ::step],
                    tile.bc[d, 1, ::step],
                    state,
                    y[head, ::step],
                    tile.for_scan,
                )
                _add(h[head, k : k + LANES], state)


@jit
def _add(target: Floats, source: Floats) -> None:
    for i in range(len(source)):
        for j in range(0, source.shape[1], LANES):
            add_to(target, (i, j), load(source, (i, j), 1))


@jit
def _backward(
    scene: Scene,
    dy: Floats,
    dh: Floats,
    grad: Gradients,
    first: int,
    end: int,
    tile: Tile,
    work: Floats,
) -> None:
    """`work` is zero between tiles. It holds the gradients of B and C by direction, then of dt."""
    spatial, dt, gap, lines = tile.spatial, tile.dt, tile.gap, tile.lines
    M, ddt, dtau, dbc = len(dt), work[-1], grad.tau, grad.bc
    for k in range(first * LANES, end * LANES, LANES):
        _shared_gates(scene, k, tile)
        for head in range(len(scene.A)):
            _step_sizes(spatial[2 + head], scene.tau[:, head], tile.delay, dt)
            for d in range(len(scene.x)):
                step = 1 - 2 * d
                gates = dt[::step], scene.A[head], tile.bc[d, 0, ::step], tile.bc[d, 1, ::step]
                dgates = ddt[::step], work[2 * d, ::step], work[2 * d + 1, ::step]
                adjoint = dh[head, k : k + LANES].copy()
                grad.A[head] += scan.tile_backward(
                    (scene.x[d, head, ::step], *gates, scene.h[head, k : k + LANES]),
                    dy[head, ::step],
                    adjoint,
                    (grad.x[d, head, ::step], *dgates),
                    tile.for_scan,
                )
                _add(grad.h[head, k : k + LANES], adjoint)

            # From here on, `spatial` turns into its own gradient.
            dalpha = zeros(1)
            for t in range(M):
                given = load(ddt, (t, 0), 1)
                draw = given * load(spatial, (2 + head, t, 0), 1)
                dalpha = fma(given * load(dt, (t, 0), 1), load(gap, (t, 0), 1), dalpha)
                dtau[t, head] += total(draw)
                store(spatial, (2 + head, t, 0), draw)
                store(ddt, (t, 0), zeros(1))
            grad.alpha[0] += total(dalpha)
        for t in range(M):
            for c in range(2):
                both = zeros(1)
                for d in range(len(dbc)):
                    given = load(work, (2 * d + c, t, 0), 1)
                    dbc[d, t, c] += total(given)
                    both = both + given
                    store(work, (2 * d + c, t, 0), zeros(1))
                store(spatial, (c, t, 0), both)

        for c in range(2 + len(scene.A)):
            for t in range(M, spatial.shape[1]):
                store(spatial, (c, t, 0), zeros(1))
            channel = lines[:, c]
            for t in range(0, M, LANES):
                store(channel, (0, t), transpose(load(spatial, (c, t, 0), LANES)))
        for lane in range(min(LANES, len(scene.boxes) - k)):
            box = scene.boxes[k + lane]
            lookup.write_box(scene.xyz, box, lines[lane], grad.table, tile.for_lookup)


def _scenes(*inputs: Tensor) -> list[Scene]:
    x, bc, tau, A, h0, table, alpha, points, boxes = inputs
    radius = reach(boxes)[..., None]
    spheres = torch.cat([boxes[..., :3], radius, torch.ones_like(radius)], -1)
    shared: dict[str, Any] = {
        "A": host.padded(A),
        "table": lookup.table_rows(table),
        "alpha": np.float32(alpha),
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


def forward(*inputs: Tensor) -> tuple[Tensor, Tensor]:
    x, h0, scenes = inputs[0], inputs[4], _scenes(*inputs)
    tiles = scenes[0].h.shape[1] // LANES
    parts = host.parts_per_scene(len(scenes), tiles)
    y = host.zeros(parts, len(scenes), *scenes[0].x.shape[1:])
    h = host.zeros(len(scenes), *scenes[0].h.shape)

    def work(part: int, s: int, first: int, end: int) -> None:
        _forward(scenes[s], y[part, s], h[s], first, end, _new_tile(scenes[s]))

    host.run(work, len(scenes), parts, tiles)
    y_sum, h_sum = host.summed(y).swapaxes(1, 2), h.swapaxes(2, 3)
    return host.trimmed(y_sum, x[0]).div_(len(x)), host.trimmed(h_sum, h0).div_(len(x))


def backward(*arguments: Tensor) -> list[Tensor]:
    *inputs, dy, dh = arguments
    x, bc, tau, A, h0, table, *_ = inputs
    scenes = _scenes(*inputs)
    dys, dhs = scan.by_head(dy / len(x)), scan.by_state(dh / len(x))
    one, tiles = scenes[0], dhs.shape[2] // LANES
    parts = host.parts_per_scene(len(scenes), tiles)
    shapes = [a.shape for a in one[:5]] + [(*one.table.shape, LANES), (1,)]
    grads = Gradients(*(host.zeros(parts, len(scenes), *shape) for shape in shapes))

    def work(part: int, s: int, first: int, end: int) -> None:
        own = Gradients(*(grad[part, s] for grad in grads))
        gates = host.zeros(2 * len(x) + 1, x.shape[2], LANES)
        _backward(scenes[s], dys[s], dhs[s], own, first, end, _new_tile(scenes[s]), gates)

    host.run(work, len(scenes), parts, tiles)
    return [
        host.trimmed(host.summed(grads.x).transpose(1, 0, 3, 2, 4), x),
        host.trimmed(host.summed(grads.bc).swapaxes(0, 1), bc),
        host.trimmed(host.summed(grads.tau), tau),
        host.trimmed(grads.A.sum((0, 1)), A),
        host.trimmed(host.summed(grads.h).swapaxes(2, 3), h0),
        lookup.table_gradient(grads.table, table.shape[-1])[0],
        torch.from_numpy(grads.alpha).sum(),
    ]
