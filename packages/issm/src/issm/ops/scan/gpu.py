"""The scan in Triton: chunks of steps, as matrix products.

One pass walks the sequence, and keeps the state at the start of each chunk. All else is then done
for all chunks at once. The state's gradient is a scan too: it runs the other way, takes dy for x,
and reads where the scan writes. So the same kernels serve it, as the `ADJOINT`.

Within a chunk, the decay from step s to step t is a factor of t times one of s. Those would
overflow, so the total decay is cut into bands of 2**-64, with a product for each band. Most chunks
have one.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from issm.ops.planes import Plane, add, address, index_type, plane, precision_for, read

CHUNK = 32
STATES = {"BP": 64, "BK": 32, "num_warps": 4, "num_stages": 2}
OUTPUTS = {"BP": 64, "BK": 16, "num_warps": 4, "num_stages": 1}
GRADIENTS = {"BP": 16, "BK": 16, "num_warps": 4, "num_stages": 1}
"""Channels and states of a block. None grows with the problem, nor does shared memory."""

_BT = tl.constexpr(CHUNK)
_WIPED = tl.constexpr(25.0)
"""Halvings in one step, beyond which nothing of a state is left in float32."""
_UNIT = tl.constexpr(1 << 20)
"""Halvings are summed in fixed point, so that a wipe does not swamp the small steps after it."""
_BAND = tl.constexpr(64 << 20)


@triton.jit
def _steps(
    n: tl.tensor, d: tl.tensor, M: tl.tensor, REVERSE: tl.constexpr, INDEX: tl.constexpr
) -> tl.tensor:
    """The rows of a direction's steps, and whether it has them."""
    return tl.where(d != REVERSE, M - 1 - n, n).to(INDEX), n < M


@triton.jit
def _gate(gates: tl.tensor, which: tl.constexpr, place: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """B for 1 and C for 2, with any shift that a step gives all of its states."""
    values = read(gates[which], place, inside)
    if gates[3] is not None:
        d, scene, head, t, _ = place
        shift = address(gates[3], (d, scene, head, t, tl.full((1,), which - 1, tl.int32)))
        values += tl.load(shift, (t >= 0)[:, None] & (t < gates[4])[:, None], 0.0).to(tl.float32)
        values = tl.where(inside, values, 0.0)
    return values


@triton.jit
def _halvings(dt: tl.tensor, A: tl.tensor) -> tl.tensor:
    return tl.minimum(dt * (A * -1.4426950408889634), _WIPED)


@triton.jit
def _fallen(dt: tl.tensor, A: tl.tensor) -> tl.tensor:
    """In fixed point: the halvings up to and with each step, and those of the whole chunk."""
    own = (_halvings(dt, A) * _UNIT + 0.5).to(tl.int32)
    return tl.cumsum(own, 0), tl.sum(own, 0)[None, :]


@triton.jit
def _left(fallen: tl.tensor) -> tl.tensor:
    return tl.exp2(fallen.to(tl.float32) * (-1.0 / _UNIT))


@triton.jit
def _factors(
    C: tl.tensor, write: tl.tensor, fallen: tl.tensor, PRECISION: tl.constexpr
) -> tl.tensor:
    """Each step's band, its two factors there, and their products with what it reads and writes."""
    band = tl.maximum(fallen, 0) // _BAND
    down, up = _left(fallen - band * _BAND), _left(band * _BAND - fallen)
    reads, writes = C * down, write * up
    if PRECISION == "tf32":  # the gradient's terms cancel only if all products see the same numbers
        reads, writes = _to_tf32(reads), _to_tf32(writes)
    return band, down, up, reads, writes


@triton.jit
def _to_tf32(values: tl.tensor) -> tl.tensor:
    return ((values.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)


@triton.jit
def _own(band: tl.tensor, reader: tl.tensor) -> tl.tensor:
    """1 in the reader's band, and else 0. Triton 3.6 aborts on a mask in a product's operand."""
    return tl.maximum(1.0 - tl.abs((band - reader).to(tl.float32)), 0.0)


@triton.jit
def _reaching(band: tl.tensor, reader: tl.tensor) -> tl.tensor:
    """What is left in the reader's band of what a step's own band holds."""
    return tl.where(band == reader, 1.0, tl.where(band == reader - 1, 2.0**-64, 0.0))


@triton.jit
def states_kernel(
    x_in: tl.tensor,
    A_ptr: tl.tensor,
    gates: tl.tensor,
    first_in: tl.tensor,
    starts_out: tl.tensor,
    last_out: tl.tensor,
    sizes: tl.tensor,
    ADJOINT: tl.constexpr,
    REVERSE: tl.constexpr,
    INDEX: tl.constexpr,
    PRECISION: tl.constexpr,
    BP: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    """Find the last state and, given `starts_out`, the state that comes to each chunk."""
    M, H, P, K = sizes
    pair, d = tl.program_id(0).to(tl.int64), (tl.program_id(2) // tl.cdiv(P, BP)).to(tl.int64)
    scene, head, chunks = pair // H, pair % H, tl.cdiv(M, _BT)
    k = tl.program_id(1) * BK + tl.arange(0, BK).to(INDEX)
    p = tl.program_id(2) % tl.cdiv(P, BP) * BP + tl.arange(0, BP).to(INDEX)
    in_state, A = (p < P)[:, None] & (k < K)[None, :], tl.load(A_ptr + head)
    h = read(first_in, (d, scene, head, p, k), in_state)

    for visit in tl.range(chunks, num_stages=2):
        chunk = chunks - 1 - visit if ADJOINT else visit
        if starts_out is not None:
            tl.store(address(starts_out, (d, scene, head, chunk * P + p, k)), h, in_state)
        # Steps are listed from where the state leaves the chunk, so that decays are running sums.
        n = chunk * _BT + (tl.arange(0, _BT) if ADJOINT else _BT - 1 - tl.arange(0, _BT))
        t, is_step = _steps(n, d, M, REVERSE, INDEX)
        place, inside = (d, scene, head, t, k), is_step[:, None] & (k < K)[None, :]
        dt = read(gates[0], place, inside)
        own = _halvings(dt, A)
        h *= tl.exp2(-tl.sum(own, 0))[None, :]
        if x_in is not None:
            if ADJOINT:
                weights = _gate(gates, 2, place, inside) * tl.exp2(-tl.cumsum(own, 0))
            else:
                weights = dt * _gate(gates, 1, place, inside) * tl.exp2(own - tl.cumsum(own, 0))
            x = read(x_in, (d, scene, head, t, p), is_step[:, None] & (p < P)[None, :])
            h += tl.dot(tl.trans(x), weights, input_precision=PRECISION)
    tl.store(address(last_out, (d, scene, head, p, k)), h, in_state)


@triton.jit
def _chunk(sizes: tl.tensor, d: tl.tensor, REVERSE: tl.constexpr, INDEX: tl.constexpr) -> tl.tensor:
    """This program's scene, head and chunk, the chunk's rows, and whether each exists."""
    M, H, _, _ = sizes
    chunk, pair = tl.program_id(0) // H % tl.cdiv(M, _BT), tl.program_id(0).to(tl.int64)
    t, is_step = _steps(chunk * _BT + tl.arange(0, _BT), d, M, REVERSE, INDEX)
    return pair // H // tl.cdiv(M, _BT), pair % H, chunk, t, is_step


@triton.jit
def _causal(pairs: tl.tensor) -> tl.tensor:
    """(t, s), with 0 where step t is before step s."""
    return tl.where(tl.arange(0, _BT)[:, None] >= tl.arange(0, _BT)[None, :], pairs, 0.0)


@triton.jit
def outputs_kernel(
    x_in: tl.tensor,
    A_ptr: tl.tensor,
    gates: tl.tensor,
    starts_in: tl.tensor,
    y_out: tl.tensor,
    sizes: tl.tensor,
    ADJOINT: tl.constexpr,
    REVERSE: tl.constexpr,
    INDEX: tl.constexpr,
    PRECISION: tl.constexpr,
    BP: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    """Add a chunk's y to `y_out`: what it reads of the state before it, and of its own writes."""
    _, _, P, K = sizes
    d, p = tl.program_id(2).to(tl.int64), tl.program_id(1) * BP + tl.arange(0, BP).to(INDEX)
    scene, head, chunk, t, is_step = _chunk(sizes, d, REVERSE, INDEX)
    A = tl.load(A_ptr + head)
    y, scores = tl.zeros((_BT, BP), tl.float32), tl.zeros((_BT, _BT), tl.float32)

    for start in range(0, K, BK):
        k = start + tl.arange(0, BK).to(INDEX)
        place, inside = (d, scene, head, t, k), is_step[:, None] & (k < K)[None, :]
        h = read(starts_in, (d, scene, head, chunk * P + p, k), (p < P)[:, None] & (k < K)[None, :])
        dt, C = read(gates[0], place, inside), _gate(gates, 2, place, inside)
        write = dt * _gate(gates, 1, place, inside)
        fallen, whole = _fallen(dt, A)
        weights = write * _left(whole - fallen) if ADJOINT else C * _left(fallen)
        y = tl.dot(weights, tl.trans(h), y, input_precision=PRECISION)
        if x_in is not None:
            band, _down, _up, reads, writes = _factors(C, write, fallen, PRECISION)
            reader, bands = 0, tl.max(whole) // _BAND
            while reader <= bands:
                left = reads * _own(band, reader)
                right = writes * _reaching(band, reader)
                scores = tl.dot(left, tl.trans(right), scores, input_precision=PRECISION)
                reader += 1

    place, inside = (d, scene, head, t, p), is_step[:, None] & (p < P)[None, :]
    if x_in is not None:
        scores = tl.trans(_causal(scores)) if ADJOINT else _causal(scores)
        y = tl.dot(scores, read(x_in, place, inside), y, input_precision=PRECISION)
    add(y_out, place, y, inside)


@triton.jit
def _within_chunk(
    x_in: tl.tensor,
    dy_in: tl.tensor,
    gates: tl.tensor,
    A: tl.tensor,
    steps: tl.tensor,
    k: tl.tensor,
    is_step: tl.tensor,
    sizes: tl.tensor,
    PRECISION: tl.constexpr,
    BP: tl.constexpr,
) -> tl.tensor:
    """The gradients of `_factors`' reads and writes, from what a chunk reads of its own writes."""
    d, scene, head, t = steps
    _, _, P, K = sizes
    overlap = tl.zeros((_BT, _BT), tl.float32)
    for start in range(0, P, BP):
        p = start + tl.arange(0, BP).to(k.dtype)
        of_x, in_x = (d, scene, head, t, p), is_step[:, None] & (p < P)[None, :]
        dy, x = read(dy_in, of_x, in_x), read(x_in, of_x, in_x)
        overlap = tl.dot(dy, tl.trans(x), overlap, input_precision=PRECISION)
    overlap = _causal(overlap)

    place, inside = (d, scene, head, t, k), is_step[:, None] & (k < K)[None, :]
    dt = read(gates[0], place, inside)
    write, C = dt * _gate(gates, 1, place, inside), _gate(gates, 2, place, inside)
    fallen, whole = _fallen(dt, A)
    band, _down, _up, reads, writes = _factors(C, write, fallen, PRECISION)
    dreads, dwrites, bands = tl.zeros_like(dt), tl.zeros_like(dt), tl.max(whole) // _BAND + 1
    # Two loops, since the overlap and its transpose do not fit the registers together.
    for reader in tl.range(bands, disable_licm=True):
        seen = tl.dot(overlap, writes * _reaching(band, reader), input_precision=PRECISION)
        dreads = tl.where(band == reader, seen, dreads)
    for reader in tl.range(bands, disable_licm=True):
        left = reads * _own(band, reader)
        seen = tl.dot(tl.trans(overlap), left, input_precision=PRECISION)
        dwrites += _reaching(band, reader) * seen
    return dreads, dwrites


@triton.jit
def gradients_kernel(
    x_in: tl.tensor,
    A_ptr: tl.tensor,
    gates: tl.tensor,
    dy_in: tl.tensor,
    h_in: tl.tensor,
    g_in: tl.tensor,
    dgates: tl.tensor,
    dA_ptr: tl.tensor,
    sizes: tl.tensor,
    REVERSE: tl.constexpr,
    INDEX: tl.constexpr,
    PRECISION: tl.constexpr,
    BP: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    """Add to the gates' gradients, from the state h before a chunk and its gradient g after it.

    The gradient of a step's log decay is the product of the state and g there. That changes only
    by what each step reads and writes, so it is a running sum.
    """
    _, _, P, K = sizes
    d, k = tl.program_id(2).to(tl.int64), tl.program_id(1) * BK + tl.arange(0, BK).to(INDEX)
    scene, head, chunk, t, is_step = _chunk(sizes, d, REVERSE, INDEX)

    place, inside = (d, scene, head, t, k), is_step[:, None] & (k < K)[None, :]
    A = tl.load(A_ptr + head)
    dwrite, dC = tl.zeros((_BT, BK), tl.float32), tl.zeros((_BT, BK), tl.float32)
    through = tl.zeros((BK,), tl.float32)
    if dy_in is not None:
        of_steps = d, scene, head, t
        dreads, dwrites = _within_chunk(
            x_in, dy_in, gates, A, of_steps, k, is_step, sizes, PRECISION, BP
        )
    for start in range(0, P, BP):
        p = start + tl.arange(0, BP).to(INDEX)
        of_state, in_state = (d, scene, head, chunk * P + p, k), (p < P)[:, None] & (k < K)[None, :]
        of_x, in_x = (d, scene, head, t, p), is_step[:, None] & (p < P)[None, :]
        h, g = read(h_in, of_state, in_state), read(g_in, of_state, in_state)
        through += tl.sum(g * h, 0)
        dwrite = tl.dot(read(x_in, of_x, in_x), g, dwrite, input_precision=PRECISION)
        if dy_in is not None:
            dC = tl.dot(read(dy_in, of_x, in_x), h, dC, input_precision=PRECISION)

    dt = read(gates[0], place, inside)
    B, C = _gate(gates, 1, place, inside), _gate(gates, 2, place, inside)
    fallen, whole = _fallen(dt, A)
    dwrite, dC = dwrite * _left(whole - fallen), dC * _left(fallen)
    first = through[None, :] * _left(whole) + tl.sum(C * dC, 0)[None, :]
    change = dt * B * dwrite - C * dC
    if dy_in is not None:
        _band, down, up, reads, writes = _factors(C, dt * B, fallen, PRECISION)
        change += writes * dwrites - reads * dreads
        dwrite, dC = dwrite + up * dwrites, dC + down * dreads
        _add_gate(dgates, 2, place, dC, inside, is_step)

    dlog = first + (tl.cumsum(change, 0) - change)
    add(dgates[0], place, dlog * A + dwrite * B, inside)
    _add_gate(dgates, 1, place, dwrite * dt, inside, is_step)
    tl.atomic_add(dA_ptr + head, tl.sum(dlog * dt), sem="relaxed")


@triton.jit
def _add_gate(
    dgates: tl.tensor,
    which: tl.constexpr,
    place: tl.tensor,
    values: tl.tensor,
    inside: tl.tensor,
    is_step: tl.tensor,
) -> None:
    """The backward pass of `_gate`."""
    add(dgates[which], place, values, inside)
    if dgates[3] is not None:
        d, scene, head, t, _ = place
        of_shift = d, scene, head, t, tl.full((1,), which - 1, tl.int32)
        add(dgates[3], of_shift, tl.sum(values, 1)[:, None], is_step[:, None])


class Gates(NamedTuple):
    """Or their gradients."""

    dt: Tensor
    """(batch, M, H, K)."""
    B: Tensor
    C: Tensor
    shifts: Tensor | None = None
    """(directions, batch, M, 2): added to B and to C."""

    def planes(self) -> tuple[Any, ...]:
        shifts = None if self.shifts is None else plane(self.shifts, "dsrc")
        own = plane(self.dt, "srhc"), plane(self.B, "src"), plane(self.C, "src")
        return *own, shifts, self.dt.shape[1]


class Scans(NamedTuple):
    """In one or two directions. The first runs backwards if `reverse`."""

    x: Tensor
    """(directions, batch, M, H, P)."""
    A: Tensor
    gates: Gates
    h0: Tensor
    reverse: bool = False

    def forward(self, y: Tensor | None) -> Tensor:
        """Return each direction's last state, and add their outputs to any y."""
        x = plane(self.x, "dsrhc")
        starts, last = self._states(x, self.h0, adjoint=False, keep=y is not None)
        if y is not None:
            self._outputs(x, starts, plane(y, "srhc"), adjoint=False)
        return last

    def backward(
        self, dy: Tensor | None, dh: Tensor, dx: Tensor, dA: Tensor, dgates: Gates
    ) -> Tensor:
        """Add to the gradients of x, A and the gates. Returns each direction's for h0."""
        x, given = plane(self.x, "dsrhc"), None if dy is None else plane(dy, "srhc")
        h, _ = self._states(x, self.h0, adjoint=False)
        g, dh0 = self._states(given, dh, adjoint=True)
        self._outputs(given, g, plane(dx, "dsrhc"), adjoint=True)
        grid = self._chunks, triton.cdiv(dh.shape[-1], GRADIENTS["BK"]), len(self.x)
        self._launch(gradients_kernel[grid], x, given, h, g, dgates.planes(), dA, **GRADIENTS)
        return dh0

    @property
    def _chunks(self) -> int:
        _, batch, M, H, _ = self.x.shape
        return batch * triton.cdiv(M, CHUNK) * H

    def _states(
        self, x: Plane | None, first: Tensor, adjoint: bool, keep: bool = True
    ) -> tuple[Plane | None, Tensor]:
        (directions, batch, M, H, P), K = self.x.shape, first.shape[-1]
        last, starts = first.new_empty(directions, *first.shape, dtype=torch.float32), None
        if keep:
            rows = triton.cdiv(M, CHUNK) * P
            starts = plane(last.new_empty(directions, batch, H, rows, K), "dshrc")
        grid = batch * H, triton.cdiv(K, STATES["BK"]), directions * triton.cdiv(P, STATES["BP"])
        states = plane(first, "shrc"), starts, plane(last, "dshrc")
        self._launch(states_kernel[grid], x, *states, ADJOINT=adjoint, **STATES)
        return starts, last

    def _outputs(self, x: Plane | None, starts: Plane | None, y: Plane, adjoint: bool) -> None:
        grid = self._chunks, triton.cdiv(self.x.shape[-1], OUTPUTS["BP"]), len(self.x)
        self._launch(outputs_kernel[grid], x, starts, y, ADJOINT=adjoint, **OUTPUTS)

    def _launch(self, kernel: Any, x: Plane | None, *more: Any, **options: Any) -> None:
        (_, _, M, H, P), K = self.x.shape, self.h0.shape[-1]
        arguments = x, self.A.float().contiguous(), self.gates.planes(), *more
        with torch.cuda.device_of(self.x):
            kernel(
                *arguments,
                (M, H, P, K),
                REVERSE=int(self.reverse),
                INDEX=index_type(arguments),
                PRECISION=precision_for(self.x),
                **options | {"BP": min(options["BP"], max(16, triton.next_power_of_2(P)))},
                maxnreg=255,  # or ptxas may spill to fit more programs in
                enable_fp_fusion=True,
            )


def forward(inputs: list[Tensor], reverse: bool) -> tuple[Tensor, Tensor]:
    x, dt, A, B, C, h0 = inputs
    y = x.new_zeros(x.shape, dtype=torch.float32)
    return y, Scans(x[None], A, Gates(dt, B, C), h0, reverse).forward(y)[0]


def backward(inputs: list[Tensor], dy: Tensor, dh: Tensor, reverse: bool) -> list[Tensor]:
    x, dt, A, B, C, h0 = inputs
    dx, ddt, dA, dB, dC = (t.new_zeros(t.shape, dtype=torch.float32) for t in inputs[:-1])
    scans = Scans(x[None], A, Gates(dt, B, C), h0, reverse)
    return [dx, ddt, dA, dB, dC, scans.backward(dy, dh, dx[None], dA, Gates(ddt, dB, dC))[0]]
