"""The encoders of 3DETR and 3DETR-m, alone or fused with a PointNet++."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcbackbones.attention import attend_nearby
from pcbackbones.pointnet import (
    Level,
    PointNet,
    SetAbstraction,
    SharedMLP,
    build_levels,
    propagate,
    split_clouds,
)
from pcbackbones.records import ScenePoints
from pcbackbones.settings import DETREncoderSettings, PointNetSettings


class EncoderLayer(nn.Module):
    """A pre-norm transformer layer. With a `reach`, only points closer than that attend."""

    def __init__(self, width: int, heads: int, dropout: float, reach: float | None) -> None:
        super().__init__()
        self.heads, self.reach, self.dropout = heads, reach, nn.Dropout(dropout)
        self.attention_norm, self.ffn_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.project = nn.Linear(width, width // 2), nn.Linear(width // 2, width)
        for linear in (self.qkv, self.out, self.expand, self.project):
            nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(self.qkv.bias)
        nn.init.zeros_(self.out.bias)

    def forward(self, features: Tensor, points: Tensor) -> Tensor:
        qkv = self.qkv(self.attention_norm(features)).unflatten(-1, (3, self.heads, -1))
        attended = attend_nearby(qkv, points, self.reach, self.dropout.p if self.training else 0.0)
        features = features + self.dropout(self.out(attended.flatten(2)))
        hidden = self.dropout(self.expand(self.ffn_norm(features)).relu())
        return features + self.dropout(self.project(hidden))


class _Add(nn.Module):
    def forward(self, encoded: Tensor, local: Tensor) -> Tensor:
        return encoded + local


class _Concat(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(2 * width, width // 2),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(width // 2, width),
        )

    def forward(self, encoded: Tensor, local: Tensor) -> Tensor:
        return self.mlp(torch.cat([encoded, local], -1))


def _min_max(features: Tensor) -> Tensor:
    """Scale each channel of each scene to [0, 1] over its points. A constant channel becomes 0."""
    low = features.amin(1, keepdim=True)
    spread = features.amax(1, keepdim=True) - low
    return (features - low) / torch.where(spread > 0, spread, 1)


class DETREncoder(nn.Module):
    """The defaults are 3DETR-m. `features` counts the channels after xyz."""

    run_block: Callable[..., Any] = operator.call
    """Calls each large block. A trainer may put a checkpointing function in its place."""

    def __init__(
        self, features: int, settings: DETREncoderSettings = DETREncoderSettings()
    ) -> None:
        super().__init__()
        self.settings, self.width = settings, settings.width
        width, fusion, w = settings.width, settings.fusion, settings.width // 4
        self.layers = nn.ModuleList(
            EncoderLayer(
                width, settings.heads, settings.dropout, reach if settings.masked else None
            )
            for reach in settings.reaches
        )
        self.halve = SetAbstraction(width, width, width, width) if settings.masked else None
        self.pointnet = None
        if fusion != "none":
            self.pointnet = PointNet(features, PointNetSettings(multiplier=w / 64, width=width))
        self.fuse = _Add() if fusion == "add" else _Concat(width) if fusion == "concat" else None
        if fusion == "replace":
            self.last_up = SharedMLP(width + 2 * w, 2 * w, width)
        else:
            self.pre_encoder = SetAbstraction(features, w, 2 * w, width)
        if settings.detach and self.fuse is not None:  # DDP waits for any weight that is not frozen
            nn.ModuleList([self.pre_encoder, self.layers]).requires_grad_(False)
            if self.halve is not None:
                self.halve.requires_grad_(False)

    def forward(self, clouds: Sequence[Tensor]) -> ScenePoints:
        """Each cloud is (N, 3 + features), with the same N."""
        points, inputs = split_clouds(clouds)
        own_depth = 2 if self.settings.masked else 1
        depth = own_depth if self.pointnet is None else 4
        levels = build_levels(points, self.settings.levels, depth)
        pyramid = [] if self.pointnet is None else self.pointnet.encode(inputs, levels)
        if self.settings.fusion == "replace":
            features = propagate(self.last_up, pyramid, levels, 0)
        else:
            features = self.run_block(self.pre_encoder, inputs, levels[0])
        features, level = self._encode(features, levels)
        if self.fuse is not None:
            scaled = _min_max(features.detach() if self.settings.detach else features)
            features = self.fuse(scaled, pyramid[1])
        return ScenePoints(level.points, features, level.indices)

    def _encode(self, features: Tensor, levels: Sequence[Level]) -> tuple[Tensor, Level]:
        level = levels[0]
        for index, layer in enumerate(self.layers):
            features = self.run_block(layer, features, level.points)
            if index == 0 and self.halve is not None:
                level = levels[1]
                features = self.run_block(self.halve, features, level)
        return features, level
