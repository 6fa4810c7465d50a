"""The augmented scenes of each training step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from detdata.augmentation import augment
from detdata.geometry import lengthwise
from detdata.inputs import visible
from detdata.records import Entry, Scene
from detdata.settings import AugmentSettings, InputSettings
from detdata.tiling import is_floor, random_window, storeys

_CACHE_POINTS = 30_000_000


@dataclass
class SceneStream:
    """A step's scenes follow from the seed and the step alone, so a run resumes exactly.

    An epoch leaves out its last, partial batch.
    """

    entries: Sequence[Entry]
    batch_size: int
    """Over all processes."""
    inputs: InputSettings = InputSettings()
    augment: AugmentSettings = AugmentSettings()
    seed: int = 0
    rotated: bool = False
    """Whether boxes turn with their scene, or stay upright."""
    facing: bool = True
    """If not, a rotated box's yaw becomes that of its longer side."""
    renew_every: int = 2
    """Epochs, after which a simulated room makes way for a new one."""
    _cache: dict[str, Scene] = field(default_factory=dict)
    _cached_points: int = 0

    @property
    def steps_per_epoch(self) -> int:
        return max(1, len(self.entries) // self.batch_size)

    def scenes(self, step: int, rank: int = 0, processes: int = 1) -> list[Scene]:
        """One process's share of a step's batch."""
        epoch, place = divmod(step, self.steps_per_epoch)
        # A made-up scene returns to its place, and so to its worker's cache.
        draw = 0 if self.entries[0].renew else epoch
        order = np.random.default_rng([self.seed, 0, draw]).permutation(len(self.entries))
        slots = range(place * self.batch_size + rank, (place + 1) * self.batch_size, processes)
        return [self._scene(self.entries[order[slot % len(order)]], epoch, slot) for slot in slots]

    def _scene(self, entry: Entry, epoch: int, slot: int) -> Scene:
        inputs, rng = self.inputs, np.random.default_rng([self.seed, 1, epoch, slot])
        if entry.renew:  # slots take turns, so that every batch costs its loader the same
            scene = entry.renew((epoch + slot % self.renew_every) // self.renew_every)
        else:
            scene = self._load(entry)
        if inputs.color_dropout and rng.random() < inputs.color_dropout:
            scene = replace(scene, rgb=None)
        if scene.storeys:
            scene, _ = list(storeys(scene))[rng.integers(1 + len(scene.storeys))]
        if inputs.tile is not None and is_floor(scene, inputs.tile):
            scene = random_window(scene, inputs.tile, rng)
        scene = augment(visible(scene, inputs), self.augment, inputs.points, self.rotated, rng)
        if self.rotated and not self.facing:
            return replace(scene, boxes=lengthwise(scene.boxes))
        return scene

    def _load(self, entry: Entry) -> Scene:
        """Keep scenes while there is room, since parsing some formats takes longer than a step."""
        if entry.source not in self._cache:
            scene = entry.load()
            if self._cached_points > _CACHE_POINTS:
                return scene
            self._cache[entry.source] = scene
            self._cached_points += len(scene.xyz)
        return self._cache[entry.source]
