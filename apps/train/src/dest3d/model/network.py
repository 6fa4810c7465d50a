"""The packages' parts, put together:

scan -> backbone -> scene points -> query selection -> decoder layers <-> heads -> boxes
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

import detheads
import pcbackbones
from dest3d.config.settings import ModelSettings
from dest3d.model.checkpointing import checkpointed
from detheads import LossTerms, Prediction, Proposals, Selection, Targets, Task
from pcbackbones import ScenePoints


class Output(NamedTuple):
    """Every tensor in it has the batch as its first axis."""

    selection: Selection
    layers: list[Prediction]
    scene_logits: Tensor | None
    """(batch, updates, M): in training, the objectness of the scene features that were updated."""
    indices: Tensor | None
    """(batch, M): each scene point's row in its cloud, where the backbone keeps input points."""

    @staticmethod
    def join(parts: Sequence["Output"]) -> "Output":
        """The output of a whole batch, from those of its parts."""
        return parts[0] if len(parts) == 1 else Output(*_concatenated(parts))


class Network(nn.Module):
    def __init__(self, settings: ModelSettings, task: Task) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = settings.backbone.build(settings.inputs.features)
        self.head = settings.head.build(settings.backbone.width, settings.decoder.layers, task)
        self.decoder = settings.decoder.build(settings.head.width, settings.head.queries)
        self.scene_objectness = None
        if settings.decoder.updates_scene and settings.scene_weight:
            self.scene_objectness = detheads.SceneObjectness(settings.head.width)
        pcbackbones.speed_up_linears(self)

    def forward(
        self, clouds: Sequence[Tensor], voxel_counts: Sequence[tuple[int, ...]] = ()
    ) -> Output:
        """Each cloud is (N, 3 + features): metres in the model's frame, then the features.

        A sparse backbone that is given each cloud's `count_voxels` never waits for its device.
        """
        scene = self.backbone(clouds, voxel_counts) if any(voxel_counts) else self.backbone(clouds)
        return self.decode(scene, bounds_of(clouds))

    def decode(self, scene: ScenePoints, bounds: Tensor) -> Output:
        """All that follows the backbone. Its shapes do not depend on the scans."""
        points, features, indices = scene
        selection = self.head.select(points, features, bounds)
        layers: list[Prediction] = []

        def refine(layer: int, states: Tensor) -> Tensor:
            layers.append(self.head.predict(layer, states, selection))
            return layers[-1].boxes.detach()

        states, scenes = self.decoder(
            selection.scene, selection.states, points, selection.boxes, refine, bounds
        )
        if len(layers) < len(states):  # the decoder needed no boxes on its way
            layers = self.head.predict_all(states, selection)
        scene_logits = None
        if self.training and self.scene_objectness is not None:
            scene_logits = self.scene_objectness.logits(scenes)
        return Output(selection, layers, scene_logits, indices)

    def loss(self, output: Output, targets: Targets, owners: Sequence[Tensor] = ()) -> LossTerms:
        """`owners` gives each input point's box, if the data has instance masks."""
        if owners and output.indices is not None:
            by_point = pad_sequence(list(owners), batch_first=True)
            targets = replace(targets, owners=by_point.gather(1, output.indices))
        terms = self.head.loss(output.selection, output.layers, targets)
        if output.scene_logits is None:
            return terms
        scene = detheads.SceneObjectness.loss(output.scene_logits, output.selection.points, targets)
        return terms._replace(scene=self.settings.scene_weight * scene)

    def proposals(self, output: Output) -> list[Proposals]:
        """The scored boxes of each stage."""
        return [self.head.proposals(s) for s in self.head.stages(output.selection, output.layers)]

    def set_checkpointing(self, enabled: bool) -> None:
        """Checkpoint the blocks that the parts call through their `run_block`."""
        module: Any
        for module in self.modules():
            if hasattr(module, "run_block"):
                module.run_block = checkpointed if enabled else operator.call

    def undecayed_parameters(self) -> Iterator[nn.Parameter]:
        """Those that the parts spare from weight decay."""
        part: Any
        for part in self.children():
            if hasattr(part, "undecayed_parameters"):
                yield from part.undecayed_parameters()


def bounds_of(clouds: Sequence[Tensor]) -> Tensor:
    """(batch, 2, 3): each cloud's lowest and highest corner."""
    if len({len(cloud) for cloud in clouds}) > 1:
        return torch.cat([bounds_of([cloud]) for cloud in clouds])
    return torch.stack(torch.stack([cloud[:, :3].T for cloud in clouds]).aminmax(dim=2), 1)


def _concatenated(parts: Sequence[Any]) -> Any:
    """Join records of one form, tensor by tensor, along the first axis."""
    first = parts[0]
    if isinstance(first, Tensor):
        return torch.cat(list(parts))
    if isinstance(first, list | tuple):
        return [_concatenated(items) for items in zip(*parts, strict=True)]
    if is_dataclass(first):
        columns = {name: [getattr(part, name) for part in parts] for name in vars(first)}
        return replace(parts[0], **{name: _concatenated(one) for name, one in columns.items()})
    return first
