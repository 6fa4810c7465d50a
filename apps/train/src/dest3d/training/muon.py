"""Muon (Jordan et al., 2024): momentum, with each matrix's step made orthogonal."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_LEAST_SIDE = 32
"""Narrower matrices are a network's inputs and outputs, which AdamW serves better."""
_QUINTIC = 3.4445, -4.775, 2.0315


class Muon(torch.optim.AdamW):
    """Muon for hidden matrices and AdamW for the rest, with one rate and one weight decay.

    Matrices of one shape are taken together. torch's own Muon launches some 25 kernels for each,
    and takes no convolutions. Here a weight's last axis stands against all its others.
    """

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None and weight.ndim > 1:
                    by_shape[weight.shape].append(weight)
            for shape, weights in by_shape.items():
                if min(shape[:-1].numel(), shape[-1]) >= _LEAST_SIDE:
                    self._step_matrices(weights, group["lr"], group["weight_decay"])
        return super().step(closure)

    def _step_matrices(self, weights: list[Tensor], rate: float, decay: float) -> None:
        grads: list[Any] = [weight.grad for weight in weights]
        for weight in weights:
            if not self.state[weight]:  # AdamW wants a step in every state that it loads
                self.state[weight] = {"step": 0, "momentum": torch.zeros_like(weight)}
            weight.grad = None  # so AdamW passes it by
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, grads, 1 - _MOMENTUM)
        torch._foreach_lerp_(grads, momenta, _MOMENTUM)
        steps = orthogonalized(torch.stack(grads).flatten(1, -2))
        # This size is that of a typical step of AdamW.
        size = 0.2 * math.sqrt(max(steps.shape[1:]))
        torch._foreach_mul_(weights, 1 - rate * decay)
        torch._foreach_add_(weights, steps.view(-1, *weights[0].shape).unbind(), alpha=-rate * size)


def orthogonalized(matrices: Tensor) -> Tensor:
    """(n, rows, columns), with their singular values brought near 1 by Newton-Schulz steps.

    The steps act on the Gram matrix of the shorter side, which for a convolution is far smaller.
    """
    is_tall = matrices.shape[1] > matrices.shape[2]
    gram = matrices.mT @ matrices if is_tall else matrices @ matrices.mT
    squared_norms = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    identity, (a, b, c) = torch.eye(gram.shape[1], device=gram.device), _QUINTIC
    # Rounding must not leave a negative eigenvalue, which the steps would blow up.
    gram, whole = gram / squared_norms + 1e-6 * identity, identity * squared_norms.rsqrt()
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c) + a * identity
        gram, whole = factor @ gram @ factor, factor @ whole
    return matrices @ whole.mT if is_tall else whole @ matrices
