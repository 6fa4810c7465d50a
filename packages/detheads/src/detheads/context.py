"""MLCVNet's context modules. Each takes and returns (batch, rows, width), with any rows."""

import torch
from torch import Tensor, nn

_GROUPS = 4


class NonLocalBlock(nn.Module):
    """A compact generalised non-local block, with a residual connection.

    The rows do not attend to each other. Each group of channels is scaled by one number, summed
    over the whole scene, and the norm then cancels all of that number but its sign.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        if width % (2 * _GROUPS):
            raise ValueError(f"context needs a width that is a multiple of 8, not {width}")
        self.theta, self.phi, self.g = (nn.Linear(width, width // 2, bias=False) for _ in range(3))
        self.z = nn.Linear(width // 2 // _GROUPS, width, bias=False)  # a matrix a group, stacked
        self.norm = nn.GroupNorm(_GROUPS, width)

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # the sums overflow float16
            features = features.float()
            theta, phi, g = (
                linear(features).unflatten(-1, (_GROUPS, -1))
                for linear in (self.theta, self.phi, self.g)
            )
            scaled = theta * (phi * g).sum((1, 3), keepdim=True)
            mixed = torch.einsum(
                "bngi,goi->bgon", scaled, self.z.weight.unflatten(0, (_GROUPS, -1))
            )
            return features + self.norm(mixed.flatten(1, 2)).mT


class SceneGate(nn.Module):
    """Scales each cluster's channels by 0 to 1, by what the whole scene holds."""

    def __init__(self, seed_width: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(seed_width + 2 * width, width)

    def forward(self, features: Tensor, seeds: Tensor, clusters: Tensor) -> Tensor:
        """`seeds` and `clusters` are their features before any other context."""
        scene = torch.cat([seeds.amax(1, keepdim=True), clusters.amax(1, keepdim=True)], -1)
        gate = self.linear(torch.cat([scene.expand(-1, features.shape[1], -1), features], -1)).abs()
        return features * gate / (1 + gate)
