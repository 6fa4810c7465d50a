"""V-DETR's backbone: a sparse ResNet with a feature pyramid."""

import operator
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from pcbackbones.ops.convolution import sparse_conv
from pcbackbones.ops.sampling import farthest_point_sample
from pcbackbones.records import ScenePoints
from pcbackbones.settings import SparseResNetSettings
from pcbackbones.sparse.layers import ConvNorm, ResidualBlock, UpBlock, elu
from pcbackbones.sparse.voxels import Voxels, level_sizes, voxelize


class SparseResNet(nn.Module):
    """The defaults are ResNet-34. `features` is the number of channels that follow xyz."""

    run_block: Callable[..., Any] = operator.call
    """Calls each large block. A trainer may put a checkpointing function in its place."""

    def __init__(
        self, features: int, settings: SparseResNetSettings = SparseResNetSettings()
    ) -> None:
        super().__init__()
        if features < 1:
            raise ValueError("a sparse backbone needs at least one input feature besides xyz")
        self.settings, self.width = settings, settings.width
        widths = settings.widths
        self.stem = ConvNorm(features, widths[0])
        self.stages = nn.ModuleList(
            nn.ModuleList(
                ResidualBlock(outputs if i else inputs, outputs, strided=i == 0)
                for i in range(blocks)
            )
            for (inputs, outputs), blocks in zip(
                pairwise((widths[0], *widths)), settings.blocks, strict=True
            )
        )
        self.ups = nn.ModuleList(UpBlock(coarse, fine) for fine, coarse in pairwise(widths))
        self.out = ConvNorm(widths[0], settings.width)
        self.shortcut = None
        if settings.shortcut:
            self.shortcut = nn.Sequential(
                nn.BatchNorm1d(features), nn.Linear(features, settings.width)
            )

    def forward(
        self, clouds: Sequence[Tensor], counts: Sequence[tuple[int, ...]] = ()
    ) -> ScenePoints:
        """Each cloud is (N, 3 + features), and N may differ. A voxel sits at its lowest corner.

        Given each cloud's `count_voxels`, it never waits for the device.
        """
        if not counts and not all(cloud.is_cpu for cloud in clouds):  # one wait, not one a level
            counts = [count_voxels(cloud, self.settings) for cloud in clouds]
        features, voxels = self.voxel_features(clouds, tuple(map(sum, zip(*counts, strict=True))))
        corners, scenes = voxels.cells * (4 * self.settings.voxel), voxels.scenes
        sizes = [levels[2] for levels in counts] or torch.bincount(scenes).tolist()
        padded = pad_sequence(list(corners.split(sizes)), batch_first=True)
        starts = torch.searchsorted(scenes, torch.arange(len(clouds), device=scenes.device))
        rows = starts[:, None] + farthest_point_sample(
            padded, self.settings.points, skip_origin=True
        )
        return ScenePoints(corners[rows], F.embedding(rows, features))

    def voxel_features(
        self, clouds: Sequence[Tensor], counts: tuple[int, ...] = ()
    ) -> tuple[Tensor, Voxels]:
        """The (rows, width) output before sampling, on voxels four times the input's size."""
        voxels, first = voxelize(clouds, self.settings.voxel, counts)
        inputs, finest = torch.cat([cloud[:, 3:] for cloud in clouds])[first], voxels
        features, voxels = self.stem(inputs, voxels.down_map).relu_(), voxels.coarser
        pyramid = []
        for stage in self.stages:
            for block in stage.children():
                features, voxels = self.run_block(block, features, voxels)
            pyramid.append((features, voxels))
        for level in reversed(range(len(self.ups))):
            finer, voxels = pyramid[level]
            features = finer + self.run_block(self.ups[level], features, voxels)
        features = elu(self.out(features, voxels.same_map))
        if self.shortcut is not None:
            features = features + self.shortcut(_local_mean(inputs, finest))
        return features, voxels


def count_voxels(cloud: Tensor, settings: SparseResNetSettings) -> tuple[int, ...]:
    """The size of each level. A loader can find this on the CPU while a GPU is busy."""
    return level_sizes(cloud, settings.voxel, 2 + len(settings.widths))


def _local_mean(features: Tensor, voxels: Voxels) -> Tensor:
    """For each voxel two levels up: the mean feature within it and its neighbours."""
    coarse, counted = voxels.coarser.coarser, F.pad(features, (0, 1), value=1)
    sums = counted.new_zeros(len(coarse), counted.shape[1])
    sums.index_add_(0, voxels.coarser.parents[voxels.parents], counted)
    identity = torch.eye(sums.shape[1], device=sums.device).expand(27, -1, -1)
    sums = sparse_conv(sums, identity, coarse.same_map)
    return sums[:, :-1] / sums[:, -1:]
