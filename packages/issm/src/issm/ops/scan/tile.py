"""The scan of 16 states of one head, on a CPU.

The state is held divided by its decay so far. A step then costs two multiply-adds an element, one
to write and one to read, with the decay folded into their gates. Whenever that divisor gets small,
the state is scaled back.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from issm.ops import host
from issm.ops.simd import (
    LANES,
    REGISTER_ROWS,
    Floats,
    add_to,
    any_nonzero,
    dot,
    exp,
    fma,
    if_less,
    inline,
    jit,
    load,
    splat,
    store,
    total,
    totals,
    transpose,
    zeros,
)

CHUNK = 128
"""Steps whose gates fit in the first cache, beside one vector of their inputs and outputs."""
_LEAST_DECAY = 1e-12
_FEW = 4
"""The channels that the published head size, 36, has beyond whole vectors."""

Flags = NDArray[np.bool_]


class Gates(NamedTuple):
    """(M, 16) each, in the order of the scan."""

    dt: Floats
    A: float
    B: Floats
    C: Floats
    writes: Flags
    """(M,): the steps that change a state. At the others, dt and B may hold anything."""
    reads: Flags
    """(M,): the steps whose y is wanted."""


class Scratch(NamedTuple):
    write: Floats
    read: Floats
    decay: Floats
    """Since the state was last scaled."""
    dwrite: Floats
    dread: Floats
    scale: Floats
    """(M + 1, 16): the factor on the state before a step, or after the last."""
    scales: Flags
    """(M + 1,): where there is such a factor."""


def new_scratch(steps: int) -> Scratch:
    rows = (host.empty(steps, LANES) for _ in range(5))
    return Scratch._make([*rows, host.empty(steps + 1, LANES), np.empty(steps + 1, np.bool_)])


Walk = tuple[Floats, Flags, Floats, Flags, Floats, Flags]
"""Each step's scale, write and read, each followed by whether the step does that."""


@jit
def _few_over_states(walk: Walk, x: Floats, h: Floats, y: Floats, p: int) -> None:
    """The last few channels would leave most lanes idle, so they take the states as their lanes."""
    scale, scales, write, writes, read, reads = walk
    turned = _by_channel(h)
    state = load(turned, (p, 0), _FEW)
    for t in range(len(x)):
        if scales[t]:
            state = state * load(scale, (t, 0), 1)
        if writes[t]:
            state = fma(splat(x, (t, p), _FEW), load(write, (t, 0), 1), state)
        if reads[t]:
            add_to(y, (t, p), totals(state * load(read, (t, 0), 1)))
    store(turned, (p, 0), state)
    store(h, (0, p), transpose(load(turned, (p, 0), LANES)))


@jit
def _sum_over_states(walk: Walk, x: Floats, h: Floats, y: Floats, P: int) -> None:
    """Advance h (16, P), and add `sum over k of read[t, k] * h[k, p]` to y (M, P)."""
    scale, scales, write, writes, read, reads = walk
    for start in range(0, len(x), CHUNK):
        for k in range(0, LANES, REGISTER_ROWS):
            for p in range(0, P - _FEW, LANES):
                state = load(h, (k, p), REGISTER_ROWS)
                for t in range(np.uint64(start), np.uint64(min(start + CHUNK, len(x)))):
                    if scales[t]:
                        state = state * splat(scale, (t, k), REGISTER_ROWS)
                    if writes[t]:
                        state = fma(splat(write, (t, k), REGISTER_ROWS), load(x, (t, p), 1), state)
                    if reads[t]:
                        add_to(y, (t, p), dot(splat(read, (t, k), REGISTER_ROWS), state))
                store(h, (k, p), state)
    p = h.shape[1] - LANES
    if P - p <= _FEW:
        _few_over_states(walk, x, h, y, p)


def _channel_block(rows: int) -> Any:
    """A tile's number of rows must be a constant, so each gets a function of its own."""

    @inline
    def advance(walk: Walk, arrays: tuple[Floats, ...], p: int, start: int) -> None:
        (scale, scales, write, writes, _, reads), (x, h, probe, y) = walk, arrays
        state = load(h, (p, 0), rows)
        for t in range(np.uint64(start), np.uint64(min(start + CHUNK, len(x)))):
            if scales[t]:
                state = state * load(scale, (t, 0), 1)
            if writes[t]:
                state = fma(splat(x, (t, p), rows), load(write, (t, 0), 1), state)
            if reads[t]:
                found = dot(splat(probe, (t, p), rows), state)
                store(y, (t, 0), found + load(y, (t, 0), 1) if p else found)
        store(h, (p, 0), state)

    return advance


_many_channels, _few_channels = _channel_block(REGISTER_ROWS), _channel_block(_FEW)


@jit
def _sum_over_channels(walk: Walk, x: Floats, h: Floats, probe: Floats, y: Floats, P: int) -> None:
    """Advance h (P, 16), and set y (M, 16) to `sum over p of probe[t, p] * h[p, k]`."""
    for start in range(0, len(x), CHUNK):
        for p in range(0, P, REGISTER_ROWS):
            if P - p > _FEW:
                _many_channels(walk, (x, h, probe, y), p, start)
            else:
                _few_channels(walk, (x, h, probe, y), p, start)


@jit
def _fold_decays(gates: Gates, scratch: Scratch) -> None:
    dt, A, B, C, writes, _ = gates
    write, read, decays, _, _, scale, scales = scratch
    decay = zeros(1) + 1.0
    for t in range(len(dt)):
        scales[t] = False
        if writes[t]:
            step = load(dt, (t, 0), 1)
            decay = decay * exp(step * A)
            if any_nonzero(if_less(decay, _LEAST_DECAY, 1.0, 0.0)):
                store(scale, (t, 0), decay)
                scales[t], decay = True, zeros(1) + 1.0
            store(write, (t, 0), step * load(B, (t, 0), 1) / decay)
        store(read, (t, 0), load(C, (t, 0), 1) * decay)
        store(decays, (t, 0), decay)
    store(scale, (len(dt), 0), decay)
    scales[len(dt)] = True


@jit
def _scale_states(h: Floats, factors: Floats) -> None:
    for k in range(LANES):
        for p in range(0, h.shape[1], LANES):
            store(h, (k, p), load(h, (k, p), 1) * factors[k])


@jit
def _by_channel(h: Floats) -> Floats:
    turned = np.empty((h.shape[1], LANES), np.float32)
    for p in range(0, h.shape[1], LANES):
        store(turned, (p, 0), transpose(load(h, (0, p), LANES)))
    return turned


@jit
def forward(x: Floats, gates: Gates, h: Floats, y: Floats, P: int, scratch: Scratch) -> None:
    """Advance h (16, P) in place, and add the tile's share to y (M, P). Both are padded."""
    _fold_decays(gates, scratch)
    write, read, _, _, _, scale, scales = scratch
    _sum_over_states((scale, scales, write, gates.writes, read, gates.reads), x, h, y, P)
    _scale_states(h, scale[len(x)])


@jit
def backward(
    inputs: tuple[Floats, Gates, Floats, int],
    dy: Floats,
    dh: Floats,
    gradients: tuple[Floats, Floats, Floats, Floats],
    scratch: Scratch,
) -> float:
    """Add to the gradients of x, dt, B and C, turn dh (16, P) into that of h0, and return A's.

    The inputs are x, the gates, h0 and P before padding. The state's gradient obeys
    the same recurrence backwards, with reading and writing swapped.
    """
    x, gates, h0, P = inputs
    dt, A, B, _, writes, reads = gates
    dx, ddt, dB, dC = gradients
    write, read, decays, dwrite, dread, scale, scales = scratch
    _fold_decays(gates, scratch)

    if reads.any():
        forth = scale, scales, write, writes, read, reads
        _sum_over_channels(forth, x, _by_channel(h0), dy, dread, P)
    back = scale[::-1], scales[::-1], read[::-1], reads[::-1], write[::-1], writes[::-1]
    _sum_over_channels(back, dy[::-1], _by_channel(dh), x[::-1], dwrite[::-1], P)
    _sum_over_states(back, dy[::-1], dh, dx[::-1], P)
    if scales[0]:
        _scale_states(dh, scale[0])

    # The gradient of a step's log decay is the product of the state and its gradient there. That
    # changes only by what each step writes and reads, so it is a running sum.
    running, dA = load((dh * h0).sum(1), (0,), 1), zeros(1)
    for t in range(len(x)):
        decay = load(decays, (t, 0), 1)
        if writes[t]:
            step, written = load(dt, (t, 0), 1), load(dwrite, (t, 0), 1)
            unfolded = written / decay
            add_to(ddt, (t, 0), fma(running, A, unfolded * load(B, (t, 0), 1)))
            add_to(dB, (t, 0), unfolded * step)
            dA = fma(running, step, dA)
            running = fma(written, load(write, (t, 0), 1), running)
        if reads[t]:
            seen = load(dread, (t, 0), 1)
            add_to(dC, (t, 0), seen * decay)
            running = running - seen * load(read, (t, 0), 1)
    return total(dA)
