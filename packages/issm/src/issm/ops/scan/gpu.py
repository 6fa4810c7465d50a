"""The scan in Triton: short chunks of steps, as matrix products.

A program owns a block of one head's state in one direction, and walks the sequence. Inside a
chunk, the decay from step s to step t is a running product, so nothing is divided and no exponent
is positive. Channels are the rows of the products, since only they are enough to share among warps.

The kernels get their gates from a function, `GATES(source, place, inside)`. It returns dt, B and C,
whether any step changes a state, and two slopes: of dt in whatever the gradient is wanted for, and
of log dt in one number that all steps share.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCKS = {"BT": 16, "BK": 16, "BP": 64}
"""Steps, states and channels of a block. None grows with the problem, nor does shared memory."""
NARROW = 1 << 31
"""Tensors smaller than this are indexed with 32 bits, which saves registers."""

Plane = tuple[Tensor, tuple[int, ...]]
"""A tensor with its strides for direction, scene, head, row and column."""


def plane(tensor: Tensor, axes: str) -> Plane:
    """`axes` names the tensor's own, from "dshrc". Along the others, all indices meet."""
    strides = dict(zip(axes, tensor.stride(), strict=True))
    return tensor, tuple(strides.get(axis, 0) for axis in "dshrc")


@triton.jit
def address(plane: tl.tensor, place: tl.tensor) -> tl.tensor:
    first, strides = plane
    first += place[0] * strides[0] + place[1] * strides[1] + place[2] * strides[2]
    return first + ((place[3] * strides[3])[:, None] + (place[4] * strides[4])[None, :])


@triton.jit
def read(plane: tl.tensor, place: tl.tensor, inside: tl.tensor) -> tl.tensor:
    return tl.load(address(plane, place), inside, other=0.0).to(tl.float32)


@triton.jit
def _block(sizes: tl.tensor, INDEX: tl.constexpr, BK: tl.constexpr, BP: tl.constexpr) -> tl.tensor:
    """This program's part, direction, scene, head, states and channels."""
    directions, _, H, _, _ = sizes
    pair, part = tl.program_id(0).to(tl.int64), tl.program_id(2)
    k = tl.program_id(1) * BK + tl.arange(0, BK).to(INDEX)
    p = part // directions * BP + tl.arange(0, BP).to(INDEX)
    return part.to(tl.int64), (part % directions).to(tl.int64), pair // H, pair % H, k, p


@triton.jit
def _decays(log_decay: tl.tensor, BT: tl.constexpr) -> tl.tensor:
    """(t, s, k): what remains at step t of what step s wrote. It is 0 where t is before s."""
    t, s = tl.arange(0, BT)[:, None, None], tl.arange(0, BT)[None, :, None]
    left = tl.cumprod(tl.where(t > s, tl.exp(log_decay)[:, None, :], 1.0), 0)
    return tl.where(t >= s, left, 0.0)


@triton.jit
def _rest(log_decay: tl.tensor) -> tl.tensor:
    """(s, k): what remains at the chunk's end of what step s wrote."""
    log_decay = tl.maximum(log_decay, -30.0)  # as good as a wipe, and it swamps no other step
    return tl.exp(tl.cumsum(log_decay, 0, reverse=True) - log_decay)


@triton.jit
def _over_channels(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """`a.T @ b`. The result is too small to share out, so each warp takes a quarter of the sum."""
    left = tl.permute(tl.reshape(a, (4, a.shape[0] // 4, a.shape[1])), (0, 2, 1))
    right = tl.reshape(b, (4, b.shape[0] // 4, b.shape[1]))
    quarters = tl.permute(tl.dot(left, right, input_precision="tf32x3"), (1, 2, 0))
    # `tl.sum` would leave every warp a copy of the whole result, and of all that follows from it.
    evens, odds = tl.split(tl.reshape(quarters, (a.shape[1], b.shape[1], 2, 2)))
    first, second = tl.split(evens + odds)
    return first + second


@triton.jit
def _halves(values: tl.tensor) -> tl.tensor:
    return tl.split(tl.reshape(values, (values.shape[0], values.shape[1] // 2, 2)))


@triton.jit
def _within_chunk(
    log_decay: tl.tensor, write: tl.tensor, C: tl.tensor, overlap: tl.tensor, BT: tl.constexpr
) -> tl.tensor:
    """What a chunk's own reads give the gradient of `write`, and how each y weighs each x.

    It takes half of the states at a time, or it would not fit the registers.
    """
    logs, writes, reads = _halves(log_decay), _halves(write), _halves(C)
    even, odd, scores = 0.0, 0.0, 0.0
    for half in tl.static_range(2):
        seen = _decays(logs[half], BT) * reads[half][:, None, :]
        even, odd = odd, tl.sum(seen * overlap[:, :, None], 0)
        scores += tl.sum(seen * writes[half][None, :, :], 2)
    return tl.reshape(tl.join(even, odd), write.shape), scores


@triton.jit
def sweep_kernel(
    x_in: tl.tensor,
    A_ptr: tl.tensor,
    h_in: tl.tensor,
    source: tl.tensor,
    h_out: tl.tensor,
    y_out: tl.tensor,
    probe: tl.tensor,
    sizes: tl.tensor,
    GATES: tl.constexpr,
    REVERSE: tl.constexpr,
    INDEX: tl.constexpr,
    PRECISION: tl.constexpr,
    BT: tl.constexpr,
    BK: tl.constexpr,
    BP: tl.constexpr,
) -> None:
    """Find the last state. Given `y_out`, add y to it.

    A `probe` is dy and two outputs: C's gradient, and its product with C for `adjoint_kernel`.
    """
    _, M, _, P, K = sizes
    part, d, scene, head, k, p = _block(sizes, INDEX, BK, BP)
    in_state, A = (p < P)[:, None] & (k < K)[None, :], tl.load(A_ptr + head)
    h = read(h_in, (d, scene, head, p, k), in_state)

    start = 0
    while start < M:
        n = start + tl.arange(0, BT).to(INDEX)
        t = tl.where(d != REVERSE, M - 1 - n, n)
        in_k, in_p = (n < M)[:, None] & (k < K)[None, :], (p < P)[:, None] & (n < M)[None, :]
        by_k, by_p = (d, scene, head, t, k), (d, scene, head, p, t)
        dt, B, C, changes, _slope, _log_slope = GATES(source, by_k, in_k)
        log_decay, write = dt * A, dt * B
        kept = tl.exp(tl.cumsum(log_decay, 0))
        if y_out is not None:
            y = tl.dot(h, tl.trans(C * kept), input_precision=PRECISION)
        if probe is not None:
            dy = read(probe[0], by_p, in_p)
            dC = kept * _over_channels(dy, h)

        if changes:
            x = read(x_in, by_p, in_p)
            if y_out is not None:
                scores = tl.sum(_decays(log_decay, BT) * write[None, :, :] * C[:, None, :], 2)
                y += tl.dot(x, tl.trans(scores), input_precision=PRECISION)
            if probe is not None:
                overlap = _over_channels(dy, x)
                dC += tl.sum(_decays(log_decay, BT) * write[None, :, :] * overlap[:, :, None], 1)
            arrived = write * _rest(log_decay)
            h *= tl.exp(tl.sum(log_decay, 0))[None, :]
            h += tl.dot(x, arrived, input_precision=PRECISION)

        if y_out is not None:
            tl.atomic_add(address(y_out, by_p), y, in_p, sem="relaxed")
        if probe is not None:
            tl.atomic_add(address(probe[1], by_k), dC, in_k, sem="relaxed")
            tl.store(address(probe[2], (part, scene, head, t, k)), C * dC, in_k)
        start += BT
    tl.store(address(h_out, (d, scene, head, p, k)), h, in_state)


@triton.jit
def adjoint_kernel(
    x_in: tl.tensor,
    A_ptr: tl.tensor,
    h_in: tl.tensor,
    source: tl.tensor,
    dh_in: tl.tensor,
    dy_in: tl.tensor,
    gradients: tl.tensor,
    sums_ptr: tl.tensor,
    sizes: tl.tensor,
    GATES: tl.constexpr,
    REVERSE: tl.constexpr,
    INDEX: tl.constexpr,
    BT: tl.constexpr,
    BK: tl.constexpr,
    BP: tl.constexpr,
) -> None:
    """Walk the chunks from last to first with the state's gradient, g. `h_in` is the last state.

    The gradient of a step's log decay is the product of the state and g there. That changes only
    by what each step reads and writes, so it is a running sum, and no state need be kept.
    """
    _, M, H, P, K = sizes
    dx_out, ddt_out, dB_out, dh_out = gradients
    part, d, scene, head, k, p = _block(sizes, INDEX, BK, BP)
    in_state, A = (p < P)[:, None] & (k < K)[None, :], tl.load(A_ptr + head)
    g = read(dh_in, (d, scene, head, p, k), in_state)
    running = tl.sum(g * read(h_in, (d, scene, head, p, k), in_state), 0)
    dA, dshared = 0.0, 0.0

    start = tl.cdiv(M, BT) * BT - BT + tl.zeros((), tl.int32)
    while start >= 0:
        n = start + tl.arange(0, BT).to(INDEX)
        t = tl.where(d != REVERSE, M - 1 - n, n)
        in_k, in_p = (n < M)[:, None] & (k < K)[None, :], (p < P)[:, None] & (n < M)[None, :]
        by_k, by_p = (d, scene, head, t, k), (d, scene, head, p, t)
        dt, B, C, changes, slope, log_slope = GATES(source, by_k, in_k)
        log_decay, write, ddt_at = dt * A, dt * B, (part, scene, head, t, k)

        # This order of the work, with each load as late as can be, just fits the registers.
        if changes:
            x, dwrite = read(x_in, by_p, in_p), tl.zeros((BT, BK), tl.float32)
            if dy_in is not None:
                overlap = _over_channels(read(dy_in, by_p, in_p), x)
                dwrite, scores = _within_chunk(log_decay, write, C, overlap, BT)
            rest = _rest(log_decay)
            dwrite += rest * _over_channels(x, g)
            tl.atomic_add(address(dB_out, by_k), dwrite * dt, in_k, sem="relaxed")

            change = -write * dwrite
            if dy_in is not None:
                change += read(ddt_out, ddt_at, in_k)
            running += tl.sum(change, 0)
            dlog = running[None, :] - tl.cumsum(change, 0) + change
            ddt = dlog * A + dwrite * B
            tl.debug_barrier()  # other threads may still be reading what this one replaces
            tl.store(address(ddt_out, ddt_at), ddt * slope, in_k)
            dA += tl.sum(dlog * dt)
            dshared += tl.sum(ddt * dt * log_slope)

            dx = tl.dot(g, tl.trans(write * rest), input_precision="tf32x3")
            if dy_in is not None:
                dx += tl.dot(read(dy_in, by_p, in_p), scores, input_precision="tf32x3")
            tl.atomic_add(address(dx_out, by_p), dx, in_p, sem="relaxed")
            g *= tl.exp(tl.sum(log_decay, 0))[None, :]
        else:
            if dy_in is not None:
                running += tl.sum(read(ddt_out, ddt_at, in_k), 0)
            tl.debug_barrier()
            tl.store(address(ddt_out, ddt_at), 0.0, in_k)

        if dy_in is not None:
            reads = C * tl.exp(tl.cumsum(log_decay, 0))
            g += tl.dot(read(dy_in, by_p, in_p), reads, input_precision="tf32x3")
        start -= BT
    tl.atomic_add(address(dh_out, (d, scene, head, p, k)), g, in_state, sem="relaxed")
    tl.atomic_add(sums_ptr + head, dA, sem="relaxed")
    tl.atomic_add(sums_ptr + H, dshared, sem="relaxed")


def _largest(argument: Any) -> int:
    """The most elements that a tensor within it can reach."""
    if isinstance(argument, tuple):
        return max(map(_largest, argument))
    is_tensor = isinstance(argument, Tensor)
    return argument.untyped_storage().nbytes() // argument.element_size() if is_tensor else 0


class Sweeps(NamedTuple):
    """Scans in one or two directions. The first runs backwards if `reverse`."""

    x: Tensor
    """(directions, batch, M, H, P)."""
    A: Tensor
    h0: Tensor
    gates: Any
    source: tuple[Any, ...]
    reverse: bool = False
    adjoint_warps: int = 4
    """The fewest with which these gates spill no registers."""

    @property
    def parts(self) -> int:
        """Programs that share a head's state: one for each direction and block of channels."""
        return len(self.x) * triton.cdiv(self.x.shape[-1], BLOCKS["BP"])

    def forward(self, y: Tensor | None, probe: tuple[Plane, ...] | None = None) -> Tensor:
        """Return each direction's last state, and add their outputs to any y."""
        h = self.h0.new_empty(len(self.x), *self.h0.shape, dtype=torch.float32)
        # One tensor-core pass is finer than bf16, but too coarse for the backward's running sum.
        rough = self.x.element_size() == 2 and y is not None
        outputs = plane(h, "dshrc"), None if y is None else plane(y, "schr"), probe
        precision = "tf32" if rough else "tf32x3"
        self._launch(sweep_kernel, plane(self.h0, "shrc"), outputs, PRECISION=precision)
        return h

    def backward(
        self, dy: Tensor | None, dh: Tensor, dx: Tensor, dgates: tuple[Plane, Plane, Plane]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Fill dt's gradient by part, and add to those of x, B and C.

        Returns the gradients of A, h0, and the number that the steps share.
        """
        (ddt, dB, dC), given = dgates, None if dy is None else plane(dy, "schr")
        h = self.forward(None, given and (given, dC, ddt))
        dh0, sums = h.new_zeros(self.h0.shape), h.new_zeros(len(self.A) + 1)
        gradients = plane(dx, "dschr"), ddt, dB, plane(dh0, "shrc")
        more = plane(dh, "shrc"), given, gradients, sums
        self._launch(adjoint_kernel, plane(h, "dshrc"), more, num_warps=self.adjoint_warps)
        return sums[:-1].clone(), dh0, sums[-1].clone()

    def _launch(self, kernel: Any, h: Plane, more: tuple[Any, ...], **options: Any) -> None:
        (directions, batch, M, H, P), K = self.x.shape, self.h0.shape[-1]
        inputs = plane(self.x, "dschr"), self.A.float().contiguous(), h, self.source
        with torch.cuda.device_of(self.x):
            kernel[batch * H, triton.cdiv(K, BLOCKS["BK"]), self.parts](
                *inputs,
                *more,
                (directions, M, H, P, K),
                self.gates,
                int(self.reverse),
                tl.int64 if _largest((*inputs, *more)) >= NARROW else tl.int32,
                **options,
                **BLOCKS,
                maxnreg=255,  # or ptxas may spill to fit more programs in
                enable_fp_fusion=True,
            )


@triton.jit
def _given_gates(source: tl.tensor, place: tl.tensor, inside: tl.tensor) -> tl.tensor:
    dt, B, C = source
    return read(dt, place, inside), read(B, place, inside), read(C, place, inside), True, 1.0, 0.0


def _sweeps(*inputs: Tensor, reverse: bool) -> Sweeps:
    x, dt, A, B, C, h0 = inputs
    source = plane(dt, "srhc"), plane(B, "src"), plane(C, "src")
    return Sweeps(x[None], A, h0, _given_gates, source, reverse, adjoint_warps=8)


def forward(inputs: list[Tensor], reverse: bool) -> tuple[Tensor, Tensor]:
    y = inputs[0].new_zeros(inputs[0].shape, dtype=torch.float32)
    return y, _sweeps(*inputs, reverse=reverse).forward(y)[0]


def backward(inputs: list[Tensor], dy: Tensor, dh: Tensor, reverse: bool) -> list[Tensor]:
    (x, dt, _, B, C, _), sweeps = inputs, _sweeps(*inputs, reverse=reverse)
    dx, dB, dC = (t.new_zeros(t.shape, dtype=torch.float32) for t in (x, B, C))
    ddt = dx.new_empty(sweeps.parts, *dt.shape)
    dgates = plane(ddt, "dsrhc"), plane(dB, "src"), plane(dC, "src")
    dA, dh0, _ = sweeps.backward(dy, dh, dx[None], dgates)
    return [dx, ddt[0] if len(ddt) == 1 else ddt.sum(0), dA, dB, dC, dh0]
