"""Cutting a building into storeys, and a whole floor into pieces the size of a room."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from detdata.cleaning import one_per_cell
from detdata.files import DataError
from detdata.frames import Placement, thinned
from detdata.orientation import spans
from detdata.records import Floats, Scene

MIN_TILE, MAX_TILE = 7.0, 12.0
"""Metres: the sides that the training rooms can set."""

_UNDER_FLOOR = 0.08
"""Metres. An upper storey begins this far below its floor, and so above the ceiling there."""
_HEADROOM = 1.2
"""Metres. What is higher, such as a ceiling, has no say in where a storey's middle is."""
_RIM = 0.12
"""The share of a storey's points at each side, whose mean says where that side is."""
_SLACK = 1.3
"""A scene may be this many times a tile's side and still be taken whole."""
_LEAST_POINTS = 100
_MAX_CELLS = 1 << 15


class Tile(NamedTuple):
    scene: Scene
    """Its points, in a room's frame of their own."""
    shift: Floats
    """What was added to them to get there."""
    cell: tuple[int, int]
    core: Floats
    """(2, 2): the low and high corner, in the floor's frame, of the part that it answers for."""


def storeys(scene: Scene) -> Iterator[tuple[Scene, Floats]]:
    """Each storey in a frame of its own, and what was added to its points to get there."""
    if not scene.storeys:
        yield scene, np.zeros(3)
        return
    cuts = [-np.inf, *(height - _UNDER_FLOOR for height in scene.storeys), np.inf]
    heights, centres = scene.xyz[:, 2], scene.boxes[:, 2]
    for floor, (low, high) in zip((0, *scene.storeys), pairwise(cuts), strict=True):
        own = scene.with_points(np.flatnonzero((heights >= low) & (heights < high)))
        own = own.with_boxes((centres >= low) & (centres < high))
        sample = thinned(own.xyz)
        middle = floor_middle(sample[one_per_cell(sample, 0.08)[0]], floor)
        yield _shifted(replace(own, storeys=()), Placement(shift=-middle))


def floor_middle(xyz: Floats, floor: float) -> Floats:
    """(3,): the middle of a storey's footprint, from points that are spread evenly over it."""
    plan = np.sort(xyz[xyz[:, 2] < floor + _HEADROOM, :2], 0)
    rim = max(1, int(_RIM * len(plan)))
    return np.append((plan[:rim] + plan[-rim:]).mean(0) / 2, floor)


def is_floor(scene: Scene, side: float) -> bool:
    return not scene.is_room and bool(np.ptp(spans(scene.xyz), axis=0)[:2].max() > _SLACK * side)


def tiles(scene: Scene, side: float, margin: float) -> Iterator[Tile]:
    """Cores that cover the floor, each with a margin around it, so that its objects are whole."""
    low, high = spans(scene.xyz)
    # The grid reaches a good way past the bulk of the points, but not to every stray one.
    first = np.maximum(scene.xyz[:, :2].min(0), (low - (high - low) / 2)[:2])
    last = np.minimum(scene.xyz[:, :2].max(0), (high + (high - low) / 2)[:2])
    extent = np.maximum(last - first, 1e-3)
    counts = np.where(extent > side, np.ceil(extent / max(side - 2 * margin, margin)), 1).astype(
        int
    )
    if counts.max() > _MAX_CELLS:
        raise DataError(f"{scene.name} is {extent.max():,.0f} m across. Check --units, or split it")
    step = extent / counts

    keys: np.ndarray = np.zeros(
        len(scene.xyz), np.uint16 if counts.prod() <= 1 << 16 else np.uint32
    )
    for axis in range(2):
        keys *= int(counts[axis])
        keys += (
            ((scene.xyz[:, axis] - float(first[axis])) / float(step[axis]))
            .clip(0, counts[axis] - 1)
            .astype(keys.dtype)
        )
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    members = dict(
        zip(
            (divmod(int(k), int(counts[1])) for k in keys[starts]),
            np.split(order, starts[1:]),
            strict=True,
        )
    )

    reach = [range(-n, n + 1) for n in np.ceil(margin / step).clip(max=counts).astype(int)]
    for i, j in members:
        core = first + step * [[i, j], [i + 1, j + 1]]
        rows = np.concatenate([members.get((i + a, j + b), order[:0]) for a, b in product(*reach)])
        plan = scene.xyz.take(rows, 0)[:, :2]
        rows = np.sort(rows[((plan >= core[0] - margin) & (plan <= core[1] + margin)).all(1)])
        if len(rows) >= _LEAST_POINTS:
            piece, shift = _recentred(scene.with_points(rows))
            core[0, [i == 0, j == 0]] = -np.inf
            core[1, [i, j] == counts - 1] = np.inf
            yield Tile(piece, shift, (i, j), core)


def random_window(scene: Scene, side: float, rng: np.random.Generator) -> Scene:
    """A room-sized piece around a random object, with the boxes whose centres it holds."""
    anchors = scene.boxes if len(scene.boxes) else scene.xyz
    middle = anchors[rng.integers(len(anchors)), :2] + rng.uniform(-0.3, 0.3, 2) * side
    x, y = middle.astype(np.float32)
    rows = np.flatnonzero(
        (np.abs(scene.xyz[:, 0] - x) < side / 2) & (np.abs(scene.xyz[:, 1] - y) < side / 2)
    )
    if len(rows) < _LEAST_POINTS:  # a label far from any point
        return (
            random_window(scene.with_boxes(np.zeros(len(scene.boxes), bool)), side, rng)
            if len(scene.boxes)
            else scene
        )
    held = np.abs(scene.boxes[:, :2] - middle).max(1) < side / 2
    return _recentred(scene.with_points(rows).with_boxes(held))[0]


def _recentred(scene: Scene) -> tuple[Scene, Floats]:
    return _shifted(scene, Placement().into("room", scene.xyz))


def _shifted(scene: Scene, placement: Placement) -> tuple[Scene, Floats]:
    boxes = placement.boxes(scene.boxes).astype(np.float32)
    return replace(scene, xyz=placement.points(scene.xyz), boxes=boxes), placement.shift
