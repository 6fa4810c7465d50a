"""Other ways to refine scene features, which DEST's ablations put into a transformer decoder."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from issm.blocks import PositionEmbedding
from issm.gffn import GFFN
from issm.layer import StateAttention
from issm.mamba import selective_scan
from issm.scanners import initial_dt_bias
from issm.settings import DecoderSettings
from pcserialize import AXIS_ORDERS, serialize


class _GFFNUpdate(GFFN):
    def forward(self, features: Tensor, points: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(features)


class _AttentionUpdate(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.embedding = PositionEmbedding(3, width)
        self.attention = StateAttention(width, heads, dropout, dropout)

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        return self.attention(features, self.embedding(points))


class _MambaUpdate(nn.Module):
    """A pre-norm Mamba block of the usual sizes: twice as wide inside, with 16 states a channel."""

    def __init__(self, width: int, states: int = 16) -> None:
        super().__init__()
        inner, rank = 2 * width, math.ceil(width / 16)
        self.widths = [rank, states, states]
        self.embedding, self.norm = PositionEmbedding(3, width), nn.LayerNorm(width)
        self.expand = nn.Linear(width, 2 * inner, bias=False)
        self.conv = nn.Conv1d(inner, inner, 4, padding=3, groups=inner)
        self.gates = nn.Linear(inner, sum(self.widths), bias=False)
        self.dt_proj = nn.Linear(rank, inner, bias=False)
        self.dt_bias = nn.Parameter(initial_dt_bias(inner, low=1e-3))
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(inner, 1))
        self.skip = nn.Parameter(torch.ones(inner))
        self.project = nn.Linear(inner, width, bias=False)

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        x, z = self.expand(self.norm(features) + self.embedding(points)).chunk(2, -1)
        x = F.silu(self.conv(x.mT)[..., : x.shape[1]]).mT
        dt, B, C = self.gates(x).split(self.widths, -1)
        y = selective_scan(x, F.softplus(self.dt_proj(dt) + self.dt_bias), -self.A_log.exp(), B, C)
        return features + self.project((y + self.skip * x) * F.silu(z))


class SceneUpdater(nn.Module):
    """Refines the scene without the queries, in the Hilbert order of DEST's layer `index`."""

    def __init__(
        self,
        kind: Literal["gffn", "attention", "mamba"],
        width: int,
        heads: int,
        dropout: float,
        index: int,
    ) -> None:
        super().__init__()
        self.axes = AXIS_ORDERS[index % len(AXIS_ORDERS)]
        self.update: nn.Module
        if kind == "gffn":
            self.update = _GFFNUpdate(width, width, conv=7, dropout=dropout, drop_path=dropout)
        elif kind == "attention":
            self.update = _AttentionUpdate(width, heads, dropout)
        else:
            self.update = _MambaUpdate(width)

    def forward(self, scene: Tensor, points: Tensor) -> Tensor:
        """(batch, M, width) features at (batch, M, 3) points, in any order."""
        ordering = serialize(points, DecoderSettings.cell, self.axes)
        return ordering.undo(self.update(ordering.apply(scene), ordering.apply(points)))
