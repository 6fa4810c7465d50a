"""Which axis of a scan of rooms is up. Points are in metres."""

import numpy as np

from detdata.frames import thinned
from detdata.orientation import spans
from detdata.records import Floats
from detdata.settings import Up

_SIDES: tuple[Up, ...] = "x", "y", "z", "-x", "-y", "-z"
_WEIGHTS = np.array([1.7, 5.5, -2.7, 11.2, -2.4, 0.8, -3.3, 2.3, -0.2, -1.7, 0.1])
"""Of `_signs`, from a logistic regression over the six sides of simulated and generated rooms."""
_PRIOR = np.array([-6.0, -2.5, 0, -6, -5.5, -5])
"""Log odds: most files have z up, and nearly all others y."""
_EVIDENT = 2.0
"""Log odds against the next best axis."""


def up_doubt(xyz: Floats) -> str | None:
    """Why a room that should have z up seems not to, or None."""
    if (axis := _SIDES[_log_odds(xyz).argmax()]) == "z":
        return None
    return f"seems to have {axis} up. Give --up={axis}, or --up z if it is right as it is"


def evident_up(xyz: Floats) -> Up | None:
    """Another axis than z, if it is beyond doubt that it is up."""
    odds = _log_odds(xyz)
    axis, (second, best) = _SIDES[odds.argmax()], np.sort(odds)[-2:]
    return axis if axis != "z" and best > second + _EVIDENT else None


def is_depth_image(xyz: Floats) -> bool:
    """Whether the points are what a camera at the origin sees along z. Then y points down."""
    x, y, depth = thinned(xyz, 20_000).T
    if len(depth) < 1000 or not 0.1 < depth.min() < 2.5:
        return False
    rays = np.array([x / depth, y / depth])
    if not 0.25 < np.abs(rays).max() < 1.8:
        return False
    pixels = np.unique([1 << 16, 1] @ np.floor(rays * 50), return_inverse=True)[1]
    nearest = np.full(pixels.max() + 1, np.inf)
    np.minimum.at(nearest, pixels, depth)
    return bool(np.mean(depth > 1.1 * nearest[pixels]) < 0.15)  # hardly any hides behind another


def _log_odds(xyz: Floats) -> Floats:
    return _signs(xyz) @ _WEIGHTS + _PRIOR


def _signs(xyz: Floats) -> Floats:
    """(6, 11): for each side of the scan, the signs that it is the floor. 0 without furniture."""
    sample = thinned(xyz, 10_000)
    low, high = spans(sample)
    size = np.maximum(high - low, 1e-6)
    above = (sample - low).T
    gaps = np.concatenate([above, size[:, None] - above])
    is_furniture = (gaps > 0.2).all(0)
    if is_furniture.sum() < 50:
        return np.zeros((6, len(_WEIGHTS)))
    cells = ((above / size[:, None]).clip(0, 0.999) * 12).astype(int)

    def cover(side: int) -> float:
        footprint = 12 * cells[(side + 1) % 3] + cells[(side + 2) % 3]
        covered = np.count_nonzero(np.bincount(footprint[gaps[side] < 0.2]))
        return float(covered / np.count_nonzero(np.bincount(footprint)))

    covers, signs = list(map(cover, range(6))), []
    for side, heights in enumerate(gaps):
        tall, furniture = size[side % 3], heights[is_furniture]
        layers = np.histogram(furniture, 75, (0, 3))[0] / len(furniture)
        steps = np.abs(np.diff(layers))
        feet, heads = (np.mean((h > 0.2) & (h < 0.6)) + 0.01 for h in (heights, tall - heights))
        signs.append(
            [
                *(covers[side], min(covers[side], 0.6), covers[side - 3]),
                *(np.mean(furniture < 1.1), furniture.mean() / tall, np.log(feet / heads)),
                *(steps[8:25].sum(), steps[28:].sum()),  # seats and tables; and what lies higher
                *(np.log(tall / 3).clip(0, 1), np.log(2.3 / tall).clip(0, 1)),
                tall == size.min(),
            ]
        )
    return np.array(signs, float)
