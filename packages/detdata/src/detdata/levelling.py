"""Finding a scan's floors, as surfaces. Points are in metres, with z roughly up."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detdata.frames import thinned
from detdata.geometry import levelling_matrix
from detdata.records import Floats

_STEEPEST = math.radians(30)
_NEIGHBOURS = 12
_PROBES = 8000
"""Points at which the surface's direction is found."""
_THICKNESS = 0.05
"""Metres. A floor's points lie within about this of its plane."""
_BOW = 0.25
"""Metres. The floor of a hand-held scan strays from its plane by less than this."""
_LEAST_SHARE = 0.15
"""Of the largest level surface. A smaller one is a step or a reflection, and no floor."""
_MOST_BELOW = 0.12
"""Of all surface. With more than this under it, the lowest level surface is furniture."""
_LOWEST_STOREY = 2.0


class Floors(NamedTuple):
    up: Floats
    """(3,): the lowest floor's normal."""
    heights: list[float]
    """Along `up`, of each storey's floor, from the lowest."""


def find_floors(xyz: Floats) -> Floors | None:
    """`xyz` must be spread evenly over the surfaces, and lie near the origin."""
    if len(xyz) < 10 * _NEIGHBOURS:
        return None
    probes, normals = _planar_probes(thinned(xyz, 5 * _PROBES))
    up, lowest = np.array([0.0, 0, 1]), normals[probes[:, 2] <= np.median(xyz[:, 2])]
    for cone in np.radians([40, 20, 12, 12]):  # close in on the commonest direction
        near = lowest[np.abs(lowest @ up) > math.cos(cone)]
        if len(near) < _NEIGHBOURS:
            return None
        up = (near * np.sign(near[:, 2:])).sum(0)
        up /= np.linalg.norm(up)
    level = probes[np.abs(normals @ up) > math.cos(math.radians(20))]

    up, floor = _fitted(level, up, _peaks(level @ up)[0])
    heights = np.sort(xyz @ up)
    is_furniture = np.searchsorted(heights, floor - _BOW) > _MOST_BELOW * len(heights)
    if is_furniture or up[2] < math.cos(_STEEPEST):
        return None
    floors, levels = [floor], np.sort(level @ up)
    walls = np.sort(probes[np.abs(normals @ up) < 0.5] @ up)
    for peak in _peaks(levels):
        own, next_up = (_between(levels, peak + z, peak + z + 0.1) for z in (-0.05, 0.07))
        is_flat = own > 1.5 * next_up  # unlike a sloping ceiling
        is_above = peak > floors[-1] + _LOWEST_STOREY
        if is_flat and is_above and _bears_a_storey(walls, peak, floors[-1]):
            floors.append(peak)
    return Floors(up, floors)


def level_heights(xyz: Floats) -> Floats:
    """The z of some of the points that lie on level surfaces."""
    if len(xyz) < 10 * _NEIGHBOURS:
        return np.empty(0)
    probes, normals = _planar_probes(xyz)
    return probes[np.abs(normals[:, 2]) > math.cos(math.radians(20)), 2]


def _planar_probes(xyz: Floats) -> tuple[Floats, Floats]:
    """Some of the points that lie on a plane with their neighbours, and those planes' normals."""
    from scipy.spatial import KDTree

    probes = thinned(xyz, _PROBES)
    around = xyz[KDTree(xyz, balanced_tree=False).query(probes, _NEIGHBOURS)[1]]
    around -= around.mean(1, keepdims=True)
    spreads, axes = np.linalg.eigh(around.mT @ around)
    is_planar = spreads[:, 0] < 0.1 * spreads[:, 1]
    return probes[is_planar], axes[is_planar, :, 0]


def _peaks(heights: Floats) -> list[float]:
    """The heights of the large level surfaces, from the lowest."""
    heights = np.sort(heights)
    support = _between(heights, heights - _THICKNESS, heights + _THICKNESS)
    least, peaks = _LEAST_SHARE * support.max(), []
    while support.max() >= least:
        peak = heights[support.argmax()]
        peaks.append(float(np.median(heights[np.abs(heights - peak) <= _THICKNESS])))
        support[np.abs(heights - peak) < 3 * _THICKNESS] = 0
    return sorted(peaks)


def _between(ordered: Floats, low: Floats | float, high: Floats | float) -> NDArray[np.int64]:
    return np.searchsorted(ordered, high) - np.searchsorted(ordered, low)


def _fitted(level: Floats, up: Floats, height: float) -> tuple[Floats, float]:
    """The floor's plane, from one near it. A flat floor gets a tight fit, a bowed one a loose."""
    frame = levelling_matrix(up)
    x, y, z = frame @ level.T
    terms = np.column_stack([x, y, np.ones_like(x)])
    damping = np.diag([1e-2, 1e-2, 1e-9])  # a floor that is only a strip says nothing of one slope

    def fit(plane: Floats, reaches: Floats) -> tuple[Floats, int]:
        """By least squares with Tukey's weights. Also returns the points within the last reach."""
        for reach in reaches:
            weights = np.square(1 - np.square((z - terms @ plane) / reach).clip(max=1))
            weighed = terms.T * weights
            plane = np.linalg.solve(weighed @ terms + damping, weighed @ z)
        return plane, int(np.count_nonzero(weights))

    start = np.array([0, 0, height])
    loose, near = fit(start, np.full(30, _BOW))
    tight, on_it = fit(start, np.geomspace(2 * _THICKNESS, _THICKNESS / 2, 12))
    plane = loose + (tight - loose) * np.interp(on_it / max(1, near), [0.45, 0.7], [0, 1])
    normal = np.append(-plane[:2], 1)
    length = float(np.linalg.norm(normal))
    return normal @ frame / length, float(plane[2]) / length


def _bears_a_storey(walls: Floats, level: float, floor_below: float) -> bool:
    """Walls rise from a floor, and go on. Right above a ceiling there is nothing but the slab."""
    own, below = (_between(walls, z + 0.2, z + 1.4) for z in (level, floor_below))
    foot = _between(walls, level + 0.05, level + 0.2)
    return bool(own > 0.25 * below and foot / 0.15 > 0.12 * own / 1.2)
