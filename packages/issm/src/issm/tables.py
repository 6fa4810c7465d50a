"""Learnt tables of the offset from a point to a box's vertex."""

import torch
from torch import Tensor, nn

from issm.ops.lookup import vertex_lookup
from issm.ops.lookup.reference import CELLS
from pcserialize import serialize


class VertexTable(nn.Module):
    """A (10, 10, 10, channels) table, kept smooth by being an MLP of the cell's position."""

    grid: Tensor

    def __init__(self, channels: int, hidden: int = 128) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(3, hidden), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        steps = torch.linspace(-4, 4, CELLS)
        grid = torch.stack(torch.meshgrid(steps, steps, steps, indexing="ij"), -1)
        self.register_buffer("grid", grid, persistent=False)

    def forward(self) -> Tensor:
        with torch.autocast(self.grid.device.type, enabled=False):
            return self.mlp(self.grid)


class VertexBias(nn.Module):
    """V-DETR's attention bias: a table for each vertex, with a channel for each head."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.tables = nn.ModuleList(VertexTable(heads) for _ in range(8))

    @staticmethod
    def order(points: Tensor) -> Tensor:
        """(batch, M): along a Hilbert curve, since neighbours read the same few table cells."""
        return serialize(points.detach(), 0.02).order

    def forward(self, points: Tensor, boxes: Tensor) -> Tensor:
        """(batch, M, 3) and (batch, K, 7) -> (batch, heads, K, M)."""
        return vertex_lookup(points, boxes, torch.stack([table() for table in self.tables]))
