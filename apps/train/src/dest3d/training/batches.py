"""Training batches, as tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.data import Dataset

from dest3d.config.card import ModelCard
from dest3d.config.settings import Settings
from detdata import DataError, Entry, SceneStream, class_indices, to_cloud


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


class Batches(Dataset[Batch | DataError]):
    """One process's share of each step's batch."""

    def __init__(
        self,
        entries: Sequence[Entry],
        settings: Settings,
        card: ModelCard,
        batch_size: int,
        rank: int = 0,
        processes: int = 1,
        for_gpu: bool = False,
    ) -> None:
        self.card, self.rank, self.processes, self.for_gpu = card, rank, processes, for_gpu
        self.stream = SceneStream(
            entries,
            batch_size,
            card.settings.inputs,
            settings.augment,
            settings.seed,
            rotated=bool(card.settings.rotated),
            facing=card.settings.facing,
            renew_every=settings.rooms.epochs,
        )

    def __getitem__(self, step: int) -> Batch | DataError:
        """A bad file is returned, not raised: a loader's worker would wrap it in a traceback."""
        model = self.card.settings
        try:
            scenes = self.stream.scenes(step, self.rank, self.processes)
            clouds = [torch.from_numpy(to_cloud(scene, model.inputs)) for scene in scenes]
        except DataError as error:
            return error
        owners = [torch.from_numpy(scene.owners) for scene in scenes if scene.owners is not None]
        return Batch(
            [scene.name for scene in scenes],
            clouds,
            [torch.tensor(scene.boxes) for scene in scenes],
            [torch.from_numpy(class_indices(scene.names, self.card.classes)) for scene in scenes],
            owners if len(owners) == len(scenes) else [],
            list(map(model.backbone.count_voxels, clouds)) if self.for_gpu else [],
        )
