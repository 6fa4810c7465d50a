"""Simulated scans of lived-in rooms, with ScanNet's classes, that carry over to real ones."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from detdata.frames import Placement
from detdata.geometry import turn_matrix
from detdata.layouts.benchmarks import SCANNET_CLASSES
from detdata.records import Dataset, Entry, Floats, Scene
from detdata.settings import RoomSettings
from detdata.simulator.fusion import Scanned, fuse
from detdata.simulator.layout import Room, furnished_room
from detdata.simulator.meshes import open_meshes
from detdata.simulator.pieces import Dice, Group, assembled, sheet
from detdata.simulator.sensor import handheld, look, tripod, visited
from detdata.simulator.surfaces import surface_points

_LISTED = 64
"""Training rooms whose entries list their furniture, from which the classes' mean sizes follow."""
_THINNEST = {"door": 0.15, "window": 0.22, "picture": 0.06, "curtain": 0.27, "showercurtrain": 0.27}
"""Metres. People's boxes around flat things take in some of their surroundings."""
_LEAST_AREA = 0.045
"""Square metres of a piece that must be seen for it to get a box. A large one needs more."""
_TIGHTER = 0.85
"""A box turns with its piece only if that shrinks its footprint to this share."""


def simulated_rooms(settings: RoomSettings) -> Dataset:
    """Rooms are scanned when they are loaded. Each renewal of a training room is another room."""

    def entry(index: int) -> Entry:
        pieces = _furnished(index, settings).pieces if index < _LISTED else []
        pieces = [piece for piece in pieces if piece.label]
        boxes = np.array([(p.x, p.y, p.z + p.size[2] / 2, *p.size, p.yaw) for p in pieces])
        names, load = (
            tuple(piece.label for piece in pieces),
            partial(simulate_room, index, settings),
        )
        renew = partial(_renewed, index, settings) if index >= 0 else None
        return Entry(_name(index), _name(index), boxes.reshape(-1, 7), names, load, renew)

    train, val = map(entry, range(settings.train)), map(entry, range(-1, -1 - settings.val, -1))
    return Dataset("simulated rooms", SCANNET_CLASSES, list(train), list(val))


def simulate_room(index: int, settings: RoomSettings = RoomSettings()) -> Scene:
    """The same index, settings and meshes always give the same scan.

    A box is the bounds of what was seen of its piece, as in ScanNet.
    """
    room = _furnished(index, settings)
    dice, rng = room.rng, np.random.default_rng(room.rng.getrandbits(64))
    on_tripod = dice.chance(0.1)
    views = tripod(room) if on_tripod else handheld(room)
    shell = [*room.shell, *(_ceiling(room) if dice.chance(0.6 if on_tripod else 0.3) else [])]
    pieces = [*shell, *room.pieces]

    # As in a simplified mesh, flat walls and floors have fewer points than furniture.
    area = room.width * room.depth + 2 * (room.width + room.depth) * room.height
    spacing = max(0.014, math.sqrt(area / settings.points) * dice.uniform(0.55, 0.8))
    if dice.chance(0.12):  # a phone's coarse mesh
        spacing = max(spacing, dice.uniform(0.03, 0.05))
    spacings = np.full(len(pieces), spacing)
    spacings[: len(shell)] *= dice.uniform(1, 1.5)
    thin_kept = 1 if on_tripod else dice.uniform(0.2, 1.2)
    points = surface_points(pieces, spacings, thin_kept, dice.getrandbits(31))

    best, offsets = look(points, np.array(views))
    seen = np.flatnonzero((best >= 0) & (on_tripod or visited(room, points)))
    if len(seen) < 1000:  # the sensor stood in a cupboard
        return simulate_room(index, replace(settings, seed=settings.seed + 1))
    exposures = rng.lognormal(0, dice.uniform(0, 0.1), len(views)).astype(np.float32)[best[seen]]
    if not on_tripod:  # the colour camera misses the rim of the depth image
        exposures[offsets[seen] > dice.uniform(0.94, 1.03)] = 0.2
    roughness = dice.uniform(0.1, 0.5) if on_tripod else max(1, dice.uniform(-2, 2))
    scanned = fuse(points[seen], exposures, pieces, roughness, rng)

    boxes, names, owners = _boxes(scanned, pieces, spacings)
    scene = Scene(_name(index), scanned.xyz, scanned.rgb, boxes, names, owners, is_room=True)
    if len(owners) > settings.points:
        scene = scene.with_points(rng.permutation(len(owners))[: settings.points])
    shift = Placement().into("room", scene.xyz).shift.astype(np.float32)
    boxes[:, :3] += shift
    return replace(scene, xyz=scene.xyz + shift)


def _renewed(index: int, settings: RoomSettings, renewal: int) -> Scene:
    return _recent_room(index + renewal * settings.train, settings)


_recent_room = lru_cache(maxsize=256)(simulate_room)


def _name(index: int) -> str:
    return f"simulated{index:06}" if index >= 0 else f"val{-index:04}"


def _furnished(index: int, settings: RoomSettings) -> Room:
    dice = Dice(f"{settings.seed} {index}")
    dice.meshes = open_meshes(Path(settings.meshes)) if settings.meshes else {}
    return furnished_room(dice)


def _ceiling(room: Room) -> Group:
    base, size = (0, 0, room.height - room.depth / 2), (room.width, 0, room.depth)
    return [assembled("", (0, 0, 0), [sheet(base, size, room.rng.white(), -math.pi / 2)])]


def _boxes(
    scanned: Scanned, pieces: Group, spacings: Floats
) -> tuple[Floats, tuple[str, ...], np.ndarray]:
    """The boxes, their classes, and each point's box or -1."""
    order = np.argsort(scanned.pieces.astype(np.int16), kind="stable")
    counts = np.bincount(scanned.pieces, minlength=len(pieces))
    boxes, names, numbers = list[list[float]](), [], np.full(len(pieces), -1)
    for index, (piece, end) in enumerate(zip(pieces, counts.cumsum(), strict=True)):
        side = max(piece.size[:2]) * max(min(piece.size[:2]), piece.size[2])
        if piece.label and counts[index] * spacings[index] ** 2 > max(_LEAST_AREA, 0.1 * side):
            own = scanned.xyz[order[end - counts[index] : end]]
            upright, turned = (_bounds(own, yaw, piece.label) for yaw in (0, piece.yaw))
            is_tighter = turned[3] * turned[4] < _TIGHTER * upright[3] * upright[4]
            numbers[index] = len(boxes)
            boxes.append(turned if is_tighter else upright)
            names.append(piece.label)
    return np.array(boxes, np.float32).reshape(-1, 7), tuple(names), numbers[scanned.pieces]


def _bounds(xyz: Floats, yaw: float, label: str) -> list[float]:
    turn = turn_matrix(yaw)
    local = turn.T @ xyz.T
    low, high = local.min(1), local.max(1)
    size = np.maximum(high - low, _THINNEST.get(label, 0.05))
    return [*turn @ (low + high) / 2, *size, math.remainder(yaw, math.tau)]
