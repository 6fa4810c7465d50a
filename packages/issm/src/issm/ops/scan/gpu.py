"""The scan in Triton: short chunks of steps, as matrix products.

A program owns a block of one head's state and walks the sequence. Inside a chunk, the decay from
step s to step t is a running product, so nothing is divided and no exponent is positive.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCKS = {"BT": 16, "BK": 16, "BP": 64}
"""Steps, states and channels of a block. None grows with the problem, nor does shared memory."""


@triton.jit
def sweep_kernel(
    x_ptr: tl.tensor,
    log_decay_ptr: tl.tensor,
    write_ptr: tl.tensor,
    h0_ptr: tl.tensor,
    read_k_ptr: tl.tensor,
    read_p_ptr: tl.tensor,
    h_ptr: tl.tensor,
    over_k_ptr: tl.tensor,
    over_p_ptr: tl.tensor,
    M: tl.tensor,
    H: tl.tensor,
    P: tl.tensor,
    K: tl.tensor,
    write_heads: tl.tensor,
    read_heads: tl.tensor,
    REVERSE: tl.constexpr,
    LAG: tl.constexpr,
    OVER_K: tl.constexpr,
    OVER_P: tl.constexpr,
    BT: tl.constexpr,
    BK: tl.constexpr,
    BP: tl.constexpr,
) -> None:
    scene, head = tl.program_id(0).to(tl.int64) // H, tl.program_id(0) % H
    k = tl.program_id(1) * BK + tl.arange(0, BK)
    p = tl.program_id(2) * BP + tl.arange(0, BP)
    i = tl.arange(0, BT)
    state_at = ((scene * H + head) * P + p[None, :]) * K + k[:, None]
    in_state = (k < K)[:, None] & (p < P)[None, :]
    h = tl.load(h0_ptr + state_at, in_state, other=0.0)

    start = 0
    while start < M:
        n = start + i
        row = scene * M + (M - 1 - n if REVERSE else n)
        in_k = (n < M)[:, None] & (k < K)[None, :]
        in_p = (n < M)[:, None] & (p < P)[None, :]
        k_at = (row * H + head)[:, None] * K + k[None, :]
        p_at = (row * H + head)[:, None] * P + p[None, :]
        lagged = k_at + (LAG if REVERSE else -LAG) * H * K
        decay = tl.exp(tl.load(log_decay_ptr + lagged, in_k & (n >= LAG)[:, None], other=0.0))
        write_at = (row * write_heads + head % write_heads)[:, None] * K + k[None, :]
        write = tl.load(write_ptr + write_at, in_k, other=0.0)
        x = tl.load(x_ptr + p_at, in_p, other=0.0)

        # left[t, s, k]: what remains at step t of what step s wrote. kept[t, k]: the same of h.
        t, s = i[:, None, None], i[None, :, None]
        left = tl.cumprod(tl.where(t > s, decay[:, None, :], 1.0), 0)
        left = tl.where(t >= s, left * write[None, :, :], 0.0)
        kept = tl.cumprod(decay, 0)

        if OVER_K:
            read_at = (row * read_heads + head % read_heads)[:, None] * K + k[None, :]
            read = tl.load(read_k_ptr + read_at, in_k, other=0.0)
            y = tl.dot(read * kept, h, input_precision="tf32x3")
            y += tl.dot(tl.sum(left * read[:, None, :], 2), x, input_precision="tf32x3")
            tl.atomic_add(over_k_ptr + p_at, y, in_p, sem="relaxed")
        if OVER_P:
            probe = tl.load(read_p_ptr + p_at, in_p, other=0.0)
            overlap = tl.dot(probe, tl.trans(x), input_precision="tf32x3")
            z = kept * tl.dot(probe, tl.trans(h), input_precision="tf32x3")
            z += tl.sum(left * overlap[:, :, None], 1)
            tl.atomic_add(over_p_ptr + k_at, z, in_k, sem="relaxed")

        h *= tl.sum(tl.where(i[:, None] == BT - 1, kept, 0.0), 0)[:, None]
        arrived = tl.sum(tl.where(t == BT - 1, left, 0.0), 0)
        h += tl.dot(tl.trans(arrived), x, input_precision="tf32x3")
        start += BT
    tl.store(h_ptr + state_at, h, in_state)


def _sweep(
    x: Tensor,
    log_decay: Tensor,
    write: Tensor,
    h0: Tensor,
    *,
    reverse: bool,
    lag: bool = False,
    read_k: Tensor | None = None,
    read_p: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Run `h = exp(log_decay) * h + write * x`. With `lag`, each decay acts one step later.

    `write` and `read_k` are (batch, M, H or 1, K), and `read_p` is like `x`. Returns the last
    state, each step's sum over k of `read_k * h`, and its sum over p of `read_p * h`.
    """
    batch, M, H, P = x.shape
    K = h0.shape[-1]
    h = h0.new_empty(h0.shape)
    over_k = x.new_zeros(0 if read_k is None else x.shape)
    over_p = x.new_zeros(0 if read_p is None else log_decay.shape)
    inputs = [t if t is None else t.contiguous() for t in (x, log_decay, write, h0, read_k, read_p)]
    grid = batch * H, triton.cdiv(K, BLOCKS["BK"]), triton.cdiv(P, BLOCKS["BP"])
    sizes = M, H, P, K, write.shape[2], 1 if read_k is None else read_k.shape[2]
    flags = reverse, int(lag), read_k is not None, read_p is not None
    with torch.cuda.device_of(x):
        sweep_kernel[grid](
            *inputs, h, over_k, over_p, *sizes, *flags, **BLOCKS, enable_fp_fusion=True
        )
    return h, over_k, over_p


def forward(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor, reverse: bool
) -> tuple[Tensor, Tensor]:
    write = dt * B[:, :, None]
    h, y, _ = _sweep(x, dt * A[:, None], write, h0, reverse=reverse, read_k=C[:, :, None])
    return y, h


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
    """The same steps as `cpu.tile_backward`, which explains them."""
    A, B, C = A[:, None], B[:, :, None], C[:, :, None]
    log_decay, write = dt * A, dt * B
    _, _, dread = _sweep(x, log_decay, write, h0, reverse=reverse, read_p=dy)
    dh0, dx, dwrite = _sweep(
        dy, log_decay, C, dh, reverse=not reverse, lag=True, read_k=write, read_p=x
    )
    dh0 *= log_decay[:, -1 if reverse else 0, :, None].exp()

    change = write * dwrite - C * dread
    running = change.flip(1).cumsum(1).flip(1) if reverse else change.cumsum(1)
    dlog = (h0 * dh0).sum(2)[:, None] + running - change
    ddt = dlog * A + dwrite * B
    dA = (dlog * dt).sum((0, 1, 3))
    return [g.contiguous() for g in (dx, ddt, dA, (dwrite * dt).sum(2), dread.sum(2), dh0)]
