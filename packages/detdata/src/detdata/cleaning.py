"""Which of a scan's points a network should see. Points are in metres."""

import numpy as np
from numpy.typing import NDArray

from detdata.records import Floats, Scene

_GAP = 2.0
"""Metres. Points that are up to this far apart belong to one cluster."""
_CELL = 0.1
_CROWDED = 3
"""Times the median cell's points, beyond which a cell is thinned."""
_PLENTY = 12
"""Points that a cell may always keep."""
_CHUNK = 1 << 18
_SCRAMBLE = np.array([0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F, 0x165667B19E3779F9])


def one_per_cell(xyz: Floats, side: float) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Rows that are spread evenly over the surfaces, and how many each one stands for."""
    _, first, counts = np.unique(_hashed(xyz, side), return_index=True, return_counts=True)
    return first, counts


def clusters_of(xyz: Floats) -> NDArray[np.int32]:
    """(N,): a number for each group of points that lies apart from the others."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    _, first, cells = np.unique(_hashed(xyz, _GAP / 2), return_index=True, return_inverse=True)
    pairs = KDTree(xyz[first]).query_pairs(_GAP, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), (len(first), len(first)))
    return connected_components(links, directed=False)[1][cells]


def evened(xyz: Floats) -> NDArray[np.bool_]:
    """(N,): true for all points, unless crowded cells hold a good part of them in excess.

    A scanner on a tripod puts most of its points near itself, and a random draw would too.
    """
    bits = min(24, (4 * len(xyz)).bit_length())
    cells = np.empty(len(xyz), np.int32)
    for start in range(0, len(xyz), _CHUNK):
        cells[start : start + _CHUNK] = _hashed(xyz[start : start + _CHUNK], _CELL) >> 64 - bits
    counts = np.bincount(cells)
    occupied = counts[counts > 0]
    most = max(_PLENTY, _CROWDED * np.median(occupied))
    if np.minimum(occupied, most).sum() > 0.75 * len(xyz):
        return np.ones(len(xyz), bool)
    shares = (most / counts.clip(min=1)).astype(np.float32)
    return np.random.default_rng(0).random(len(xyz), np.float32) < shares[cells]


def without_ceiling(scene: Scene) -> Scene:
    """Of one storey with its floor at z = 0: a high layer with far more points than walls have."""
    heights = scene.xyz[:, 2]
    layers = np.histogram(heights, 240, (0, 12))[0]
    thick = layers[:-1] + layers[1:]  # 10 cm each, and 5 cm apart
    peak = 40 + int(thick[40:].argmax())
    walls, above = np.median(thick[peak - 12 : peak - 3]), layers[peak + 4 :].sum()
    if scene.is_room or thick[peak] <= max(3 * walls, above, 0.02 * len(heights)):
        return scene
    return scene.with_points(np.flatnonzero(heights < 0.05 * peak - 0.05))


def _hashed(xyz: Floats, side: float) -> NDArray[np.uint64]:
    """A number for each point's cell."""
    cells = np.floor(xyz.clip(-1e15, 1e15) / side).astype(np.int64)
    return (cells @ _SCRAMBLE).view(np.uint64)
