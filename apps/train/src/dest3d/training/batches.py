"""Training batches. Each follows from the seed and its step alone, so a run resumes exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from dest3d.config.card import ModelCard
from dest3d.config.settings import Settings
from dest3d.model.inputs import to_cloud, visible
from detdata import DataError, Entry, Scene, augment, class_indices
from detdata.geometry import lengthwise
from detdata.tiling import is_floor, random_window, storeys

_CACHE_POINTS = 30_000_000


class Batch(NamedTuple):
    names: list[str]
    clouds: list[Tensor]
    boxes: list[Tensor]
    labels: list[Tensor]
    owners: list[Tensor]
    """Empty unless every scene has an instance mask."""
    voxel_counts: list[tuple[int, ...]]
    """Empty unless the loader has counted them, to spare a GPU the wait."""


class Packed(NamedTuple):
    """A batch on its way from a loader to a device, where each separate tensor would cost time."""

    batch: Batch
    """Each list of tensors is joined into one."""
    points: list[int]
    boxes: list[int]

    @staticmethod
    def pack(batch: Batch | DataError) -> "Packed | DataError":
        if isinstance(batch, DataError):
            return batch
        names, *tensors, counts = batch
        clouds, boxes, labels, owners = ([torch.cat(own)] if own else [] for own in tensors)
        joined = Batch(names, clouds, boxes, labels, owners, counts)
        return Packed(joined, list(map(len, batch.clouds)), list(map(len, batch.boxes)))

    def unpack(self) -> Batch:
        def split(joined: list[Tensor], rows: list[int]) -> list[Tensor]:
            return list(joined[0].split(rows)) if joined else []

        return self.batch._replace(
            clouds=split(self.batch.clouds, self.points),
            boxes=split(self.batch.boxes, self.boxes),
            labels=split(self.batch.labels, self.boxes),
            owners=split(self.batch.owners, self.points),
        )


@dataclass
class Batches(Dataset[Batch | DataError]):
    """One process's share of each step's batch. An epoch leaves out its last, partial batch."""

    entries: Sequence[Entry]
    settings: Settings
    card: ModelCard
    batch_size: int
    rank: int = 0
    processes: int = 1
    for_gpu: bool = False
    _cache: dict[str, Scene] = field(default_factory=dict)
    _cached_points: int = 0

    @property
    def steps_per_epoch(self) -> int:
        return max(1, len(self.entries) // self.batch_size)

    def __getitem__(self, step: int) -> Batch | DataError:
        """A bad file is returned, not raised: a loader's worker would wrap it in a traceback."""
        try:
            return self._batch(step)
        except DataError as error:
            return error

    def _batch(self, step: int) -> Batch:
        epoch, place = divmod(step, self.steps_per_epoch)
        # A made-up scene returns to its place, and so to its worker's cache.
        draw = 0 if self.entries[0].renew else epoch
        order = np.random.default_rng([self.settings.seed, 0, draw]).permutation(len(self.entries))
        slots = range(place * self.batch_size, (place + 1) * self.batch_size)[
            self.rank :: self.processes
        ]
        scenes = [
            self._scene(self.entries[order[slot % len(order)]], epoch, slot) for slot in slots
        ]
        owners = [torch.from_numpy(scene.owners) for scene in scenes if scene.owners is not None]
        clouds = [to_cloud(scene, self.card.settings.inputs) for scene in scenes]
        counts = list(map(self.settings.backbone.count_voxels, clouds)) if self.for_gpu else []
        return Batch(
            [scene.name for scene in scenes],
            clouds,
            [torch.tensor(scene.boxes) for scene in scenes],
            [torch.from_numpy(class_indices(scene.names, self.card.classes)) for scene in scenes],
            owners if len(owners) == len(scenes) else [],
            counts,
        )

    def _renewal(self, epoch: int, slot: int) -> int:
        """Slots take turns, so that every batch costs its loader the same."""
        every = self.settings.rooms.epochs
        return (epoch + slot % every) // every

    def _load(self, entry: Entry) -> Scene:
        """Keep scenes while there is room, since parsing some formats takes longer than a step."""
        if entry.source not in self._cache:
            scene = entry.load()
            if self._cached_points > _CACHE_POINTS:
                return scene
            self._cache[entry.source] = scene
            self._cached_points += len(scene.xyz)
        return self._cache[entry.source]

    def _scene(self, entry: Entry, epoch: int, slot: int) -> Scene:
        model, rng = self.card.settings, np.random.default_rng([self.settings.seed, 1, epoch, slot])
        rotated = bool(model.rotated)
        scene = entry.renew(self._renewal(epoch, slot)) if entry.renew else self._load(entry)
        tile, dropout = model.inputs.tile, model.inputs.color_dropout
        if dropout and rng.random() < dropout:
            scene = replace(scene, rgb=None)
        if scene.storeys:
            scene, _ = list(storeys(scene))[rng.integers(1 + len(scene.storeys))]
        if tile is not None and is_floor(scene, tile):
            scene = random_window(scene, tile, rng)
        scene = augment(
            visible(scene, model.inputs), self.settings.augment, model.inputs.points, rotated, rng
        )
        return (
            replace(scene, boxes=lengthwise(scene.boxes)) if rotated and not model.facing else scene
        )
