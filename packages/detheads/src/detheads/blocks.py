"""Small modules on channels-last features."""

import torch
from torch import Tensor, nn


class MLP(nn.Sequential):
    """Steps of Linear, BatchNorm over all rows, ReLU and dropout; then a Linear, given
    `outputs`."""

    def __init__(
        self,
        inputs: int,
        width: int,
        outputs: int | None = None,
        *,
        steps: int = 2,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        for step in range(steps):
            self.append(nn.Linear(width if step else inputs, width, bias=bias))
            self.extend(
                nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Dropout(dropout))
            )
        if outputs is not None:
            self.append(nn.Linear(width, outputs))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, -2)).unflatten(0, input.shape[:-1])


class PositionEmbedding(MLP):
    def __init__(self, coordinates: int, width: int) -> None:
        super().__init__(coordinates, width, width, steps=1)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):  # bf16 would blur a room by 3 cm
            return super().forward(input)


def feed_forward(width: int, hidden: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, width)
    )


def xavier_matrices(module: nn.Module) -> None:
    for parameter in module.parameters():
        if parameter.ndim > 1:
            nn.init.xavier_uniform_(parameter)


def take_rows(values: Tensor, index: Tensor) -> Tensor:
    """(batch, M, C) and (batch, K) -> (batch, K, C)."""
    return values.take_along_dim(index[..., None], 1)


def unit_extent(bounds: Tensor) -> tuple[Tensor, Tensor]:
    """(batch, 2, 3) -> the (batch, 1, 3) corner and size that map a scene to the unit cube."""
    low, high = bounds.split(1, 1)
    return low, (high - low).clamp(min=0.1)
