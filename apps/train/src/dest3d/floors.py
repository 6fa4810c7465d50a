"""Predicting a whole floor, a room-sized tile at a time."""

from collections.abc import Callable

import torch

from dest3d.findings import Examined
from dest3d.model_file import ModelCard
from detdata import DataError, Placement, Scene
from detdata.tiling import Tile, tiles
from detheads import Proposals, merge_tiles

MIN_TILE, MAX_TILE = 7.0, 12.0
"""Metres: the sides that the training rooms can set."""

_SEAM = 0.25
"""Metres. Two tiles may put one centre on different sides of their seam, so both keep it."""


def examine_floor(
    scene: Scene, examine_room: Callable[[Scene], Examined], card: ModelCard
) -> Examined:
    """A tile answers only for objects centred in its core. Its margin shows them whole."""
    side = card.settings.inputs.tile or MAX_TILE
    longest = max(max(size[:2]) for size in card.mean_sizes)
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
    result, *stages = (merge_tiles(output, card.settings.postprocess.overlap) for output in outputs)
    return Examined(result, stages, torch.cat(candidates))


def _own(found: Proposals, tile: Tile) -> Proposals:
    centers, core = found.boxes[:, :2], torch.from_numpy(tile.core)
    return found.where(((centers >= core[0] - _SEAM) & (centers <= core[1] + _SEAM)).all(1))
