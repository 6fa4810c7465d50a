"""PointNet++, as GroupFree has it."""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pcbackbones.linear import linear
from pcbackbones.ops.ball_query import ball_query
from pcbackbones.ops.sampling import farthest_point_sample
from pcbackbones.ops.three_nearest import group, three_interpolate
from pcbackbones.records import ScenePoints
from pcbackbones.settings import LevelSettings, PointNetSettings

_ROWS_AT_ONCE = 8192
"""Neighbours whose hidden features fit in a CPU's cache together."""


class Level(NamedTuple):
    """M points sampled from the level below, each with S neighbours there."""

    points: Tensor
    """(batch, M, 3)."""
    indices: Tensor
    """(batch, M): their rows in the input cloud."""
    neighbors: Tensor
    """(batch, M, S)."""
    offsets: Tensor
    """(batch, M, S, 3): from each point to its neighbours, in radii."""


def split_clouds(clouds: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Clouds of one size, as (batch, N, 3) positions and (batch, N, features)."""
    if len({len(cloud) for cloud in clouds}) != 1:
        raise ValueError("this backbone needs clouds of one size: sample them first")
    batch = torch.stack(list(clouds)).float()
    return batch[..., :3], batch[..., 3:]


def build_levels(points: Tensor, settings: LevelSettings, count: int = 4) -> list[Level]:
    """All the geometry, which has no parameters. Networks on one cloud can share it."""
    levels: list[Level] = []
    for level in range(count):
        size = settings.points[level]
        if levels and size <= points.shape[1]:  # sampling picks again gives the first of them
            picks = torch.arange(size, device=points.device).expand(len(points), -1)
        else:
            picks = farthest_point_sample(points, size, skip_origin=True)
        centers, radius = group(points, picks), settings.radii[level]
        neighbors = ball_query(centers, points, radius, settings.neighbors[level])
        offsets = (group(points, neighbors) - centers[:, :, None]) / centers.new_full((), radius)
        indices = levels[-1].indices.gather(1, picks) if levels else picks
        levels.append(Level(centers, indices, neighbors, offsets))
        points = centers
    return levels


class Step(NamedTuple):
    weight: Tensor
    bias: Tensor | None
    norm: Callable[[Tensor], Tensor]


class SharedMLP(nn.Module):
    """Linear, BatchNorm and ReLU, from each width to the next."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            nn.init.kaiming_normal_(torch.empty(outputs, inputs))
            for inputs, outputs in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(width) for width in widths[1:])

    def forward(self, features: Tensor) -> Tensor:
        steps = self.steps()
        return _finish(linear(features, steps[0].weight, steps[0].bias), steps).relu()

    def steps(self) -> list[Step]:
        """Outside training a BatchNorm is a scale and a shift, which its Linear takes over."""
        steps = []
        norm: Any
        for weight, norm in zip(self.weights, self.norms, strict=True):
            if norm.training:
                steps.append(Step(weight, None, norm))
            else:
                scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
                shift = norm.bias - norm.running_mean * scale
                steps.append(Step(weight * scale[:, None], shift, lambda rows: rows))
        return steps


def _finish(hidden: Tensor, steps: list[Step]) -> Tensor:
    """All between the first Linear and the last ReLU."""
    rows = steps[0].norm(hidden.flatten(0, -2))
    for weight, bias, norm in steps[1:]:
        rows = norm(linear(rows.relu_(), weight, bias))
    return rows.unflatten(0, hidden.shape[:-1])


class SetAbstraction(SharedMLP):
    """An MLP on each neighbour's offset and features, then the maximum over the neighbours."""

    def __init__(self, features: int, *widths: int) -> None:
        super().__init__(3 + features, *widths)

    def forward(self, features: Tensor, level: Level) -> Tensor:  # type: ignore[override]
        steps = self.steps()
        of_offsets, of_features = steps[0].weight.split([3, features.shape[-1]], 1)
        # Features are projected before they are copied to every ball that holds them.
        projected = linear(features, of_features.contiguous()) if features.shape[-1] else None

        def pooled(offsets: Tensor, neighbors: Tensor) -> Tensor:
            hidden = linear(offsets, of_offsets, steps[0].bias)
            if projected is not None:
                hidden = group(projected, neighbors).add_(hidden)
            hidden = _finish(hidden, steps)
            # max has the quicker backward pass, and amax the quicker forward one.
            return (hidden.max(2).values if hidden.requires_grad else hidden.amax(2)).relu()

        if self.training or not features.is_cpu:  # in training, BatchNorm must see all rows
            return pooled(level.offsets, level.neighbors)
        balls = max(1, _ROWS_AT_ONCE // level.neighbors[:, 0].numel())
        parts = map(pooled, level.offsets.split(balls, 1), level.neighbors.split(balls, 1))
        return torch.cat(list(parts), 1)


class PointNet(nn.Module):
    """Four levels down, and back up to the second. `features` counts the channels after xyz."""

    run_block: Callable[..., Any] = operator.call
    """Calls each large block. A trainer may put a checkpointing function in its place."""

    def __init__(self, features: int, settings: PointNetSettings = PointNetSettings()) -> None:
        super().__init__()
        self.settings, self.width = settings, settings.width
        w = round(64 * settings.multiplier)
        self.down = nn.ModuleList([SetAbstraction(features, w, w, 2 * w)])
        self.down.extend(
            SetAbstraction(inputs, 2 * w, 2 * w, 4 * w) for inputs in (2 * w, 4 * w, 4 * w)
        )
        self.up = nn.ModuleList(SharedMLP(8 * w, 4 * w, outputs) for outputs in (4 * w, self.width))

    def forward(self, clouds: Sequence[Tensor]) -> ScenePoints:
        """Each cloud is (N, 3 + features), with the same N."""
        points, features = split_clouds(clouds)
        levels = build_levels(points, self.settings.levels)
        return ScenePoints(levels[1].points, self.encode(features, levels)[1], levels[1].indices)

    def encode(self, features: Tensor, levels: Sequence[Level]) -> list[Tensor]:
        """The latest features of each level."""
        pyramid = []
        for layer, level in zip(self.down, levels, strict=True):
            features = self.run_block(layer, features, level)
            pyramid.append(features)
        for mlp, fine in zip(self.up, (2, 1), strict=True):
            pyramid[fine] = propagate(mlp, pyramid, levels, fine)
        return pyramid


def propagate(
    mlp: nn.Module, pyramid: Sequence[Tensor], levels: Sequence[Level], fine: int
) -> Tensor:
    """New features for level `fine`, from its own and those of the level above."""
    coarse = three_interpolate(levels[fine].points, levels[fine + 1].points, pyramid[fine + 1])
    return mlp(torch.cat([coarse, pyramid[fine]], -1))
