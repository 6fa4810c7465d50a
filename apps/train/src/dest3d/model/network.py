"""The packages' parts, put together:

scan -> backbone -> scene points -> query selection -> decoder layers <-> heads -> boxes
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

import detheads
import issm
import pcbackbones
from dest3d.config.settings import ModelSettings
from detheads import LossTerms, Prediction, Proposals, Selection, Targets, Task
from pcbackbones import ScenePoints


class Output(NamedTuple):
    selection: Selection
    layers: list[Prediction]
    scenes: list[Tensor]
    """The scene features after each layer that updates them."""
    indices: Tensor | None
    """Each scene point's row in its cloud, where the backbone keeps input points."""


class Network(nn.Module):
    def __init__(self, settings: ModelSettings, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = _backbone(settings)
        self.head = _head(settings, task)
        self.decoder = _decoder(settings)
        self.scene_objectness = None
        if self.decoder.scene_updates and settings.scene_weight:
            self.scene_objectness = detheads.SceneObjectness(settings.head.width)
        pcbackbones.speed_up_linears(self)

    def forward(
        self, clouds: Sequence[Tensor], voxel_counts: Sequence[tuple[int, ...]] = ()
    ) -> Output:
        """Each cloud is (N, 3 + features): metres in the model's frame, then the features.

        A sparse backbone that is given each cloud's `count_voxels` never waits for its device.
        """
        given = (clouds, voxel_counts) if voxel_counts else (clouds,)
        return self.decode(self.backbone(*given), bounds_of(clouds))

    def decode(self, scene: ScenePoints, bounds: Tensor) -> Output:
        """All that follows the backbone. Its shapes do not depend on the scans."""
        points, features, indices = scene
        selection = self.head.select(points, features, bounds)
        start = selection.scene, selection.states, points, selection.boxes
        layers: list[Prediction] = []

        def refine(layer: int, states: Tensor) -> Tensor:
            layers.append(self.head.predict(layer, states, selection))
            return layers[-1].boxes.detach()

        if self.decoder.reads_boxes:
            decoded = self.decoder(*start, refine)
        else:
            decoded = self.decoder(*start, bounds=bounds)
            layers = self.head.predict_all(decoded.states, selection)
        return Output(selection, layers, decoded.scenes, indices)

    def loss(self, output: Output, targets: Targets, owners: Sequence[Tensor] = ()) -> LossTerms:
        """`owners` gives each input point's box, if the data has instance masks."""
        if owners and output.indices is not None:
            by_point = pad_sequence(list(owners), batch_first=True)
            targets = replace(targets, owners=by_point.gather(1, output.indices))
        terms = self.head.loss(output.selection, output.layers, targets)
        if self.scene_objectness is None:
            return terms
        scenes = [scene.float() for scene in output.scenes]
        scene = self.scene_objectness(scenes, output.selection.points, targets)
        return terms._replace(scene=self.settings.scene_weight * scene)

    def proposals(self, output: Output) -> list[Proposals]:
        """The scored boxes of each stage."""
        return [self.head.proposals(s) for s in self.head.stages(output.selection, output.layers)]


def bounds_of(clouds: Sequence[Tensor]) -> Tensor:
    """(batch, 2, 3): each cloud's lowest and highest corner."""
    if len({len(cloud) for cloud in clouds}) > 1:
        return torch.cat([bounds_of([cloud]) for cloud in clouds])
    return torch.stack(torch.stack([cloud[:, :3].T for cloud in clouds]).aminmax(dim=2), 1)


def _backbone(settings: ModelSettings) -> nn.Module:
    part, features = settings.backbone, settings.inputs.features
    match part:
        case pcbackbones.SparseResNetSettings():
            return pcbackbones.SparseResNet(features, part)
        case pcbackbones.PointNetSettings():
            return pcbackbones.PointNet(features, part)
        case pcbackbones.DETREncoderSettings():
            return pcbackbones.DETREncoder(features, part)


def _head(settings: ModelSettings, task: Task) -> detheads.Head:
    part, inputs, layers = settings.head, settings.backbone.width, settings.decoder.layers
    match part:
        case detheads.VDETRSettings():
            return detheads.VDETRHead(inputs, layers, task, part)
        case detheads.GroupFreeSettings():
            return detheads.GroupFreeHead(inputs, layers, task, part)
        case detheads.DenseSettings():
            return detheads.DenseHead(inputs, layers, task, part)
        case detheads.DETRSettings():
            sample = partial(pcbackbones.farthest_point_sample, skip_origin=True)
            return detheads.DETRHead(inputs, sample, task, part)


def _decoder(settings: ModelSettings) -> issm.ISSMDecoder | detheads.TransformerDecoder:
    part, width = settings.decoder, settings.head.width
    if isinstance(part, issm.DecoderSettings):
        return issm.ISSMDecoder(width, part, settings.head.queries)
    updater = None
    if part.scene_updater != "none":
        updater = partial(issm.SceneUpdater, part.scene_updater, width, part.heads, part.dropout)
    return detheads.TransformerDecoder(width, part, make_bias=issm.VertexBias, make_updater=updater)
