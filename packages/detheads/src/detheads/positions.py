"""How a transformer decoder learns where its queries and the scene points are."""

import math

import torch
from torch import Tensor, nn

from detheads.blocks import PositionEmbedding, unit_extent, xavier_matrices


class LearntPositions(nn.Module):
    """One layer's own embedding of the current boxes and, in GroupFree, of the points."""

    def __init__(self, width: int, of_points: bool) -> None:
        super().__init__()
        self.boxes = PositionEmbedding(6, width)
        self.points = PositionEmbedding(3, width) if of_points else None
        xavier_matrices(self)

    def forward(self, points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor | None]:
        return self.boxes(boxes[..., :6]), None if self.points is None else self.points(points)


class FourierPositions(nn.Module):
    """3DETR's fixed random waves across the scene's bounds, the same for all layers."""

    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.randn(3, width // 2))
        self.queries = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )

    def forward(self, points: Tensor, boxes: Tensor, bounds: Tensor) -> tuple[Tensor, Tensor]:
        return self.queries(self._waves(boxes[..., :3], bounds)), self._waves(points, bounds)

    def _waves(self, points: Tensor, bounds: Tensor) -> Tensor:
        low, extent = unit_extent(bounds)
        with torch.autocast(points.device.type, enabled=False):
            phases = (points - low) / extent * math.tau @ self.frequencies
        return torch.cat([phases.sin(), phases.cos()], -1)
