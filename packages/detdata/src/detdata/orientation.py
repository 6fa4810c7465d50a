"""What a scan's points say of its scale and the direction of its walls."""

import numpy as np

from detdata.frames import METRES, thinned, trimmed_bounds
from detdata.levelling import level_heights
from detdata.records import Floats
from detdata.settings import UnitName

_TALLEST = 25.0
"""Metres. No indoor scan is larger than this along all three axes."""
_SMALLEST = 0.25
_LOWEST_ROOM, _HIGHEST_ROOM = 1.0, 4.2
"""Metres. A hand-held scan may stop far short of the ceiling."""


def spans(xyz: Floats) -> tuple[Floats, Floats]:
    """The low and the high corner, without stray points."""
    return trimmed_bounds(thinned(xyz, 20_000))


def scale_doubt(xyz: Floats) -> str | None:
    """Why points that should be in metres seem not to be, or None."""
    low, high = spans(xyz)
    size = high - low
    shape = " x ".join(f"{side:,.{0 if side > 100 else 2}f}" for side in size)
    if size.min() > _TALLEST:
        likely = min(METRES, key=lambda unit: abs(np.log(size.min() * METRES[unit] / 2.7)))
        return f"is {shape} m, too large for a room. Give its --units, perhaps {likely}"
    if size.max() < _SMALLEST:
        return f"is {shape} m, too small for a room. Give its --units"
    return None


def evident_units(xyz: Floats) -> UnitName | None:
    """For a scan that is far too large for metres: the one unit in which it is a room's height."""
    least = np.ptp(spans(xyz), axis=0).min()
    fitting = [unit for unit in METRES if _LOWEST_ROOM < least * METRES[unit] < _HIGHEST_ROOM]
    return fitting[0] if least > _TALLEST and len(fitting) == 1 else None


def feet_doubt(xyz: Floats) -> str | None:
    """Why a scan with its floor at z = 0 seems to be in feet: it is tall, and so are its seats."""
    low, high = spans(xyz)
    if high[2] < _HIGHEST_ROOM or min(high[:2] - low[:2]) < _HIGHEST_ROOM:
        return None
    heights = level_heights(thinned(xyz, 20_000))
    floor, _, furniture, _, seats, tables = np.histogram(
        heights, [-0.3, 0.3, 0.55, 1.1, 1.15, 2, 3.1]
    )[0]
    raised = seats + (tables if tables < 0.7 * floor else 0)  # more would be a ceiling
    if raised > np.max([2 * furniture, 0.03 * floor, 10]):
        return "has level surfaces where a room in feet would. Give --units ft, or --units m"
    return None


def wall_yaw(xyz: Floats) -> float:
    """The turn about z, within 45 degrees, that lines the walls up with the axes.

    It is exactly 0 if they nearly are, or if no direction stands out.
    """
    sample = thinned(xyz, 8_000)
    low, high = spans(sample)
    within = ((sample >= low) & (sample <= high)).all(1)
    plan = (sample - (low + high) / 2)[within & (sample[:, 2] > low[2] + 0.15)][:, :2]
    if len(plan) < 100:
        return 0.0
    reach, columns = np.hypot(*plan.T).max(), np.array([*plan.T, np.ones(len(plan))], np.float32)

    def sharpness(degrees: float, step: float) -> float:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        turned = np.array([[cos, -sin, reach], [sin, cos, reach]], np.float32) / step @ columns
        return float(sum(np.square(np.bincount(axis)).sum() for axis in turned.astype(int)))

    coarse = max(
        np.arange(-45.0, 45), key=lambda degrees: sharpness(degrees, max(0.08, reach / 100))
    )
    best = max(coarse + np.linspace(-1, 1, 41), key=lambda degrees: sharpness(degrees, 0.03))
    stands_out = sharpness(best, 0.08) > 1.15 * sharpness(0, 0.08)
    return float(np.radians(best)) if stands_out and abs(best) > 1.5 else 0.0


def surface_directions(xyz: Floats, cell: float = 0.3) -> Floats:
    """(N, 4): which way the points of each one's cell run, seen from above.

    For a direction t these are the cosine and sine of 2t and of 4t, which stay the same when a
    box turns by a half and by a quarter. They shrink to 0 where no direction stands out.
    """
    scaled = np.ascontiguousarray(xyz.T) / cell
    corners = np.floor(scaled)
    keys = corners.astype(np.int64)
    _, cells, counts = np.unique((keys[0] << 40) + (keys[1] << 20) + keys[2], False, True, True)
    x, y = scaled[:2] - corners[:2]
    mx, my, xx, yy, xy = (np.bincount(cells, v) / counts for v in (x, y, x * x, y * y, x * y))
    xx, yy, xy = xx - mx * mx, yy - my * my, xy - mx * my
    twice = (xx - yy + 2j * xy) / (xx + yy + 0.01) * (1 - 1 / counts)
    both = np.column_stack([twice, twice * twice]).astype(np.complex64)
    return both.view(np.float32).take(cells, 0)
