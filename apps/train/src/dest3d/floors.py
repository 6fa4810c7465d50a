"""Predicting a whole floor, a room-sized tile at a time."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from dest3d.model_file import ModelCard
from detdata import DataError, Placement, Scene
from detdata.tiling import Tile, tiles
from detheads import Proposals, nms

MIN_TILE, MAX_TILE = 7.0, 12.0
"""Metres: the sides that the training rooms can set."""

_SEAM = 0.25
"""Metres. Two tiles may put one centre on different sides of their seam, so both keep it."""


class Examined(NamedTuple):
    """What is found in one scene, after post-processing: on the CPU, in the model's frame."""

    result: Proposals
    stages: list[Proposals]
    """Each stage by itself, if that was asked for."""
    candidates: Tensor
    """(K, 3): the points that the queries started from."""

    def restored(self, placement: Placement) -> "Examined":
        """In the frame that the scene had before the placement."""
        result, *stages = (
            part._replace(boxes=torch.from_numpy(placement.restore(part.boxes.numpy())).float())
            for part in (self.result, *self.stages)
        )
        return Examined(
            result, stages, torch.from_numpy(placement.move_back(self.candidates.numpy())).float()
        )


def joined(parts: Sequence[Proposals]) -> Proposals:
    return Proposals(*map(torch.cat, zip(*parts, strict=True)))


def examine_floor(
    scene: Scene, examine_room: Callable[[Scene], Examined], card: ModelCard
) -> Examined:
    """A tile answers only for objects centred in its core. Its margin shows them whole."""
    side, longest = (
        card.settings.inputs.tile or MAX_TILE,
        max(max(size[:2]) for size in card.mean_sizes),
    )
    by_cell, candidates = {}, []
    for tile in tiles(scene, side, margin=min(side / 3, 0.75 * longest + 2 * _SEAM)):
        found = examine_room(tile.scene).restored(Placement(shift=tile.shift))
        by_cell[tile.cell] = [_own(part, tile) for part in (found.result, *found.stages)]
        candidates.append(found.candidates)
    if not by_cell:
        raise DataError(
            f"{scene.name} has hardly any points within {side} m of each other. Check --units"
        )
    outputs = (
        dict(zip(by_cell, parts, strict=True)) for parts in zip(*by_cell.values(), strict=True)
    )
    result, *stages = (_merged(output, card.settings.postprocess.overlap) for output in outputs)
    return Examined(result, stages, torch.cat(candidates))


def _own(found: Proposals, tile: Tile) -> Proposals:
    centers, core = found.boxes[:, :2], torch.from_numpy(tile.core)
    keep = ((centers >= core[0] - _SEAM) & (centers <= core[1] + _SEAM)).all(1)
    return Proposals(*(part[keep] for part in found))


def _merged(by_cell: dict[tuple[int, int], Proposals], overlap: float) -> Proposals:
    """NMS between neighbours only, so that the time grows no faster than the floor."""
    kept = []
    for (i, j), own in by_cell.items():
        cells = [c for c in product(range(i - 1, i + 2), range(j - 1, j + 2)) if c in by_cell]
        boxes, scores, probabilities = joined([by_cell[cell] for cell in cells])
        keep = nms(boxes, scores, probabilities.argmax(-1), overlap)
        keep = keep.split([len(by_cell[cell].boxes) for cell in cells])[cells.index((i, j))]
        kept.append(Proposals(*(part[keep] for part in own)))
    return joined(kept)
