"""Our own parts: each package's settings, with how to build them from the others' pieces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import detheads
import issm
import pcbackbones
from dest3d.config.parts import BackbonePart, DecoderPart, HeadPart, register

if TYPE_CHECKING:
    from torch import Tensor, nn

_TOY_LEVELS = pcbackbones.LevelSettings(
    points=(128, 64, 16, 8), radii=(0.5, 1, 2, 3), neighbors=(8, 8, 4, 4)
)


@register
class SparseResNetSettings(pcbackbones.SparseResNetSettings, BackbonePart):
    is_sparse = True

    def build(self, features: int) -> nn.Module:
        return pcbackbones.SparseResNet(features, self)

    def count_voxels(self, cloud: Tensor) -> tuple[int, ...]:
        return pcbackbones.count_voxels(cloud, self)

    def toy(self) -> Self:
        return replace(super().toy(), voxel=0.08, widths=(8, 16), blocks=(1, 1), points=64)


@register
class PointNetSettings(pcbackbones.PointNetSettings, BackbonePart):
    def build(self, features: int) -> nn.Module:
        return pcbackbones.PointNet(features, self)

    def toy(self) -> Self:
        return replace(super().toy(), multiplier=max(1, self.multiplier) / 16, levels=_TOY_LEVELS)


@register
class DETREncoderSettings(pcbackbones.DETREncoderSettings, BackbonePart):
    def build(self, features: int) -> nn.Module:
        return pcbackbones.DETREncoder(features, self)

    def toy(self) -> Self:
        return replace(super().toy(), levels=_TOY_LEVELS)


@register
class VDETRSettings(detheads.VDETRSettings, HeadPart):
    skips_empty_scenes = True

    def build(self, inputs: int, layers: int, task: detheads.Task) -> detheads.Head:
        return detheads.VDETRHead(inputs, layers, task, self)


@register
class GroupFreeSettings(detheads.GroupFreeSettings, HeadPart):
    def build(self, inputs: int, layers: int, task: detheads.Task) -> detheads.Head:
        return detheads.GroupFreeHead(inputs, layers, task, self)


@register
class VoteSettings(detheads.VoteSettings, HeadPart):
    needs_decoder = False

    def build(self, inputs: int, layers: int, task: detheads.Task) -> detheads.Head:
        sample = partial(pcbackbones.farthest_point_sample, skip_origin=True)
        return detheads.VoteHead(inputs, layers, sample, pcbackbones.BallPooling, task, self)


@register
class DETRSettings(detheads.DETRSettings, HeadPart):
    def build(self, inputs: int, layers: int, task: detheads.Task) -> detheads.Head:
        sample = partial(pcbackbones.farthest_point_sample, skip_origin=True)
        return detheads.DETRHead(inputs, sample, task, self)


@register
class DenseSettings(detheads.DenseSettings, HeadPart):
    def build(self, inputs: int, layers: int, task: detheads.Task) -> detheads.Head:
        return detheads.DenseHead(inputs, layers, task, self)


@register
class DecoderSettings(issm.DecoderSettings, DecoderPart):
    def build(self, width: int, queries: int) -> nn.Module:
        return issm.ISSMDecoder(width, self, queries)

    @property
    def updates_scene(self) -> bool:
        return self.update_scene and self.layers > 1

    def toy(self) -> Self:
        return replace(super().toy(), layer=replace(self.layer, state_hidden=16))


@register
class TransformerSettings(detheads.TransformerSettings, DecoderPart):
    def build(self, width: int, queries: int) -> nn.Module:
        updater = None
        if self.scene_updater != "none":
            updater = partial(
                issm.SceneUpdater, self.scene_updater, width, self.heads, self.dropout
            )
        bias = issm.VertexBias
        return detheads.TransformerDecoder(
            width, self, make_bias=bias, order_points=bias.order, make_updater=updater
        )

    @property
    def updates_scene(self) -> bool:
        return self.scene_updater != "none" and self.layers > 1

    def toy(self) -> Self:
        return replace(super().toy(), hidden=16)


@register
@dataclass(frozen=True, kw_only=True)
class NoDecoderSettings(DecoderPart):
    """No layers, for a head that finds boxes by itself."""

    kind: Literal["none"] = "none"
    layers: ClassVar[int] = 0

    def build(self, width: int, queries: int) -> nn.Module:
        return detheads.NoDecoder()
