"""Predicting a whole floor or a crowded room, a tile at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from dest3d.config.card import ModelCard
from dest3d.model.predictions import ScenePredictions
from detdata import DataError, Placement, Scene
from detdata.tiling import MAX_TILE, Tile, tiles
from detheads import Proposals, merge_tiles

_SEAM = 0.25
"""Metres. Two tiles may put one centre on different sides of their seam, so both keep it."""
_CROWD = 30
"""Objects. With fewer than this, or than a fifth of its queries, a network has queries to spare."""
_SMALL = 1.5
"""Metres: the longest object that a crowded room's quarters answer for."""


def predict_by_tiles(
    scene: Scene, predict_room: Callable[[Scene], ScenePredictions], card: ModelCard
) -> ScenePredictions:
    side = card.settings.inputs.tile or MAX_TILE
    longest = max(max(size[:2]) for size in card.mean_sizes)
    return _by_tiles(scene, predict_room, card, side, min(side / 3, 0.75 * longest + 2 * _SEAM))


def predict_crowded(
    scene: Scene, predict_room: Callable[[Scene], ScenePredictions], card: ModelCard
) -> ScenePredictions:
    """Where objects may outnumber the queries, also search each quarter for the small ones."""
    whole, settings = predict_room(scene), card.settings
    count = int((whole.result.objectness >= card.min_score).sum())
    if count < max(_CROWD, settings.head.queries / 5) or scene.is_room:
        return whole
    across = float(np.ptp(scene.xyz[:, :2], axis=0).max())
    if across < 3 * _SMALL or settings.inputs.frame == "camera":
        return whole
    predict_quarter = partial(predict_crowded, predict_room=predict_room, card=card)
    closer = _by_tiles(scene, predict_quarter, card, 0.51 * across + _SMALL, _SMALL / 2).result
    both = Proposals.join([whole.result, closer.where(closer.boxes[:, 3:5].amax(1) < _SMALL)])
    return whole._replace(result=merge_tiles({(0, 0): both}, settings.postprocess.overlap))


def _by_tiles(
    scene: Scene,
    predict_room: Callable[[Scene], ScenePredictions],
    card: ModelCard,
    side: float,
    margin: float,
) -> ScenePredictions:
    """A tile answers only for objects centred in its core. Its margin shows them whole."""
    by_cell, candidates = {}, []
    for tile in tiles(scene, side, margin):
        found = predict_room(tile.scene).restored(Placement(shift=tile.shift))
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
    return ScenePredictions(result, stages, torch.cat(candidates))


def _own(found: Proposals, tile: Tile) -> Proposals:
    centers, core = found.boxes[:, :2], torch.from_numpy(tile.core)
    return found.where(((centers >= core[0] - _SEAM) & (centers <= core[1] + _SEAM)).all(1))
