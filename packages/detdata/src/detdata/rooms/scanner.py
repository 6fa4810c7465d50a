"""Scanning a furnished room."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detdata.geometry import hulls, turn_matrix
from detdata.records import Floats
from detdata.rooms.layout import Room
from detdata.rooms.rays import cast

_PLACES = 6
_RAYS_A_POINT = 2.5


class Hits(NamedTuple):
    xyz: Floats
    rgb: Floats
    pieces: NDArray[np.int64]
    """The piece that each point lies on. The walls and floor come after the last."""


def scan_whole(room: Room, points: int) -> Hits:
    """Look all round from several places, and even out the density as a fused mesh has it."""
    rng, count, views = room.rng, int(points * _RAYS_A_POINT / _PLACES), []
    for _ in range(_PLACES):
        around, rise = rng.uniform(0, 2 * np.pi, count), rng.uniform(-0.85, 0.35, count)
        level = np.sqrt(1 - rise**2)
        rays = np.column_stack([level * np.cos(around), level * np.sin(around), rise])
        views.append(_look(room, standpoint(room), rays))
    hits = Hits(*map(np.concatenate, zip(*views, strict=True)))

    w, d, h = room.size
    spacing = 0.85 * np.sqrt((w * d + 2 * (w + d) * h) / points)
    cells = np.floor(hits.xyz / spacing).astype(np.int64) @ [1 << 40, 1 << 20, 1]
    shuffle = rng.permutation(len(cells))
    rows = rng.permutation(shuffle[np.unique(cells[shuffle], return_index=True)[1]])[:points]
    return Hits(*(column[rows] for column in hits))


def scan_view(room: Room, eye: Floats, yaw: float, points: int) -> Hits:
    """What a depth camera sees that looks a little down, along +y turned by `yaw`."""
    across, up = room.rng.uniform(-1, 1, (2, points)) * [[0.7], [0.52]]
    tilt = room.rng.uniform(0.2, 0.45)
    rays = np.column_stack(
        [across, np.cos(tilt) + up * np.sin(tilt), up * np.cos(tilt) - np.sin(tilt)]
    )
    return _look(room, eye, rays / np.linalg.norm(rays, axis=1, keepdims=True) @ turn_matrix(yaw).T)


def standpoint(room: Room) -> Floats:
    """Somewhere at eye height, clear of the furniture if there is such a place."""
    boxes = hulls(np.array([piece.box for piece in room.pieces]))
    eyes = room.rng.uniform([-0.42, -0.42, 1.2], [0.42, 0.42, 1.8], (30, 3)) * [*room.size[:2], 1]
    clearance = (np.abs(eyes[:, None] - boxes[:, :3]) - boxes[:, 3:6] / 2).max(2).min(1)
    return eyes[np.argmax(clearance.clip(max=0.5))]


def _look(room: Room, eye: Floats, rays: Floats) -> Hits:
    rng, pieces = room.rng, [*room.pieces, room.shell]
    parts = np.concatenate([piece.parts for piece in pieces])
    counts = [len(piece.parts) for piece in pieces]
    boxes = np.array([piece.box for piece in pieces])
    distances, hit, light = cast(eye, rays, boxes, parts, np.cumsum([0, *counts]))

    seen = np.flatnonzero(hit >= 0)
    distances, hit, light = distances[seen], hit[seen], light[seen]
    distances += rng.standard_normal(len(seen)) * (0.002 + 0.0012 * distances)
    xyz = eye + rays[seen] * distances[:, None]
    light *= (
        1 + 0.07 * np.sin(xyz @ [1.3, 1.9, 2.3] + room.size[0]) + rng.normal(0, 0.03, len(seen))
    )
    rgb = (parts[hit, 7:] * light[:, None]).clip(0, 1)
    return Hits(xyz, rgb, np.repeat(np.arange(len(pieces)), counts)[hit])
