"""The recurrence, step by step."""

import torch
from torch import Tensor


def scan(
    x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor, h0: Tensor, reverse: bool
) -> tuple[Tensor, Tensor]:
    steps = list(zip(x.unbind(1), dt.unbind(1), B.unbind(1), C.unbind(1), strict=True))
    h, ys = h0, []
    for x_t, dt_t, B_t, C_t in reversed(steps) if reverse else steps:
        decay = torch.exp(dt_t * A[:, None])
        write = dt_t * B_t[:, None]
        h = decay[:, :, None] * h + write[:, :, None] * x_t[..., None]
        ys.append((h * C_t[:, None, None]).sum(-1))
    return torch.stack(ys[::-1] if reverse else ys, 1), h
