"""Where a sensor is taken in a room, and which points it sees."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detdata.records import Floats
from detdata.simulator.layout import Room
from detdata.simulator.surfaces import NX, NY, NZ, RADIUS, X, Y, Z, jit

_PIXELS = 88
_NEAREST = 0.35
_BEHIND = 0.012
"""Metres. A point further than this behind the surface at its pixel is hidden."""
_RUN = 32
"""Consecutive points lie close together, so runs of them are culled as one."""


class View(NamedTuple):
    x: float
    y: float
    z: float
    yaw: float
    pitch: float
    across: float
    up: float
    """This and `across`: the tangents of half the field of view."""
    reach: float
    grazing: float
    """The least cosine of incidence that gives an echo."""


def handheld(room: Room) -> list[View]:
    """Someone walks about, looking mostly down at the furniture. Parts may go unvisited."""
    rng, views = room.rng, []
    care, reach, pitch = rng.within((0.6, 1.8), (2.6, 4.5), (-0.75, -0.15))
    targets = [piece for piece in room.pieces if piece.label]
    places = _standpoints(room, round(care * (4 + room.width * room.depth / 4)))
    if rng.chance(0.2):
        places = sorted(places, key=lambda at: math.dist(at, places[0]))[: len(places) // 2 + 1]
    for x, y in places:
        for _ in range(3):
            z, yaw, tilt = rng.uniform(1.15, 1.7), rng.uniform(0, math.tau), rng.gauss(pitch, 0.27)
            near = [p for p in targets if 0.5 < math.hypot(p.x - x, p.y - y) < reach - 0.7]
            if near and rng.chance(0.55):
                target = rng.choice(near)
                yaw = math.atan2(target.y - y, target.x - x) + rng.gauss(0, 0.2)
                rise = target.z + target.size[2] / 2 - z
                tilt = math.atan2(rise, math.hypot(target.x - x, target.y - y)) + rng.gauss(0, 0.12)
            views.append(View(x, y, z, yaw, tilt, 0.95, 0.62, reach, 0.17))
    return views


def tripod(room: Room) -> list[View]:
    """From each of a few places, the six faces of a cube."""
    z, quarter = room.rng.uniform(1.2, 1.7), math.pi / 2
    faces = [*((side * quarter, 0.0) for side in range(4)), (0.0, quarter), (0.0, -quarter)]
    places = _standpoints(room, room.rng.randint(2, 5))
    return [View(x, y, z, *face, 1.0, 1.0, 15.0, 0.05) for x, y in places for face in faces]


def visited(room: Room, points: Floats) -> NDArray[np.bool_]:
    """(N,): people stop short of the ceiling or of a side, or scan one corner. Edges are ragged."""
    rng, (x, y, z) = room.rng, np.ascontiguousarray(points[:, :3].T)
    a, b, c, d = rng.within(*[(-1.5, 1.5)] * 4)
    ragged = 0.25 * np.sin(a * x + b * y + c) + 0.06 * np.sin(5 * (c * x + d * y) + 4 * z)
    kept = z < ragged + (rng.uniform(1.15, 2.6) if rng.chance(0.45) else 9)
    for along, half in ((x, room.width / 2), (y, room.depth / 2)):
        if half > 1.4 and rng.chance(0.2):
            kept &= rng.sign() * along < half - rng.uniform(0, 0.5) + ragged - 0.1 * z
    targets = [piece for piece in room.pieces if piece.label and piece.z < 0.2]
    if targets and rng.chance(0.1):  # or else only bathrooms would be small
        target = rng.choice(targets)
        kept &= np.hypot(x - target.x, y - target.y) < rng.uniform(1.2, 2.4) + ragged
    return kept


def _standpoints(room: Room, count: int) -> list[tuple[float, float]]:
    """Spread over the free floor or, in a full room, wherever a hand can reach."""
    places = []
    for low in (0.5, 1.1):
        for _ in range(3 * count + 10):
            x, y = room.rng.within(
                (-room.width / 2, room.width / 2), (-room.depth / 2, room.depth / 2)
            )
            if room.is_clear((x, y, low, x, y, 1.8), margin=0.22):
                places.append((x, y))
        if len(places) >= count:
            break
    chosen = places[:1] or [(0.0, 0.0)]
    for pair in zip(places[1 : 2 * count - 1 : 2], places[2::2], strict=False):
        chosen.append(max(pair, key=lambda at: min(math.dist(at, other) for other in chosen)))
    return chosen


@jit
def _spheres(points: Floats) -> Floats:
    """(runs, 4): the centre and radius of each run."""
    spheres = np.empty(((len(points) + _RUN - 1) // _RUN, 4), np.float32)
    for run, sphere in enumerate(spheres):
        own, squared = points[run * _RUN : (run + 1) * _RUN], 0.0
        for axis in range(3):
            low, high = own[0, axis], own[0, axis]
            for i in range(len(own)):
                low, high = min(low, own[i, axis]), max(high, own[i, axis])
            sphere[axis], squared = (low + high) / 2, squared + (high - low) ** 2
        sphere[3] = math.sqrt(squared) / 2
    return spheres


@jit
def look(points: Floats, views: Floats) -> tuple[NDArray[np.int32], Floats]:
    """Draw the points into a depth buffer for each row of `View`.

    Returns:
        For each point, the view that has it nearest to its middle, or -1 if none sees it; and how
        near that is, from 0 in the middle to 1 at the edge.
    """
    best, offsets = np.full(len(points), -1, np.int32), np.ones(len(points), np.float32)
    drawn, pixels = np.empty(len(points), np.int32), np.empty(len(points), np.int32)
    own_offsets, spheres = np.empty(len(points), np.float32), _spheres(points)
    # A pixel holds the depth above the point's index, so that the nearest is the least.
    buffer, middle = np.empty(_PIXELS * _PIXELS, np.int64), _PIXELS / 2
    for index, view in enumerate(views):
        ex, ey, ez, yaw, pitch, across, up, reach, grazing = view
        cos, sin, level, rise = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
        buffer[:], count = 1 << 62, 0
        for run in range(len(spheres)):
            x, y, z, r = (
                spheres[run, 0] - ex,
                spheres[run, 1] - ey,
                spheres[run, 2] - ez,
                spheres[run, 3],
            )
            ahead = cos * x + sin * y
            depth = level * ahead + rise * z
            if (
                depth - r > reach
                or abs(sin * x - cos * y) - r > across * (depth + r)
                or abs(level * z - rise * ahead) - r > up * (depth + r)
            ):
                continue
            for i in range(run * _RUN, min(len(points), (run + 1) * _RUN)):
                x, y, z = points[i, X] - ex, points[i, Y] - ey, points[i, Z] - ez
                ahead = cos * x + sin * y
                depth = level * ahead + rise * z
                facing = -(x * points[i, NX] + y * points[i, NY] + z * points[i, NZ])
                if not (0.1 < depth < reach and facing > 0 and points[i, RADIUS] > 0):
                    continue
                inverse = 1 / depth
                u, v = (
                    (sin * x - cos * y) * inverse / across,
                    (level * z - rise * ahead) * inverse / up,
                )
                offset = max(abs(u), abs(v))
                if offset >= 0.999:
                    continue
                u, v, size = (
                    (u + 1) * middle,
                    (v + 1) * middle,
                    points[i, RADIUS] * inverse * middle,
                )
                key, wide, high = int(depth * 1e4) << 32 | i, size / across - 0.4, size / up - 0.4
                wide, high = max(wide, 0.0), max(high, 0.0)
                for row in range(max(0, int(v - high)), min(_PIXELS - 1, int(v + high)) + 1):
                    for column in range(max(0, int(u - wide)), min(_PIXELS - 1, int(u + wide)) + 1):
                        at = row * _PIXELS + column
                        buffer[at] = min(buffer[at], key)
                if offset < offsets[i] and depth > _NEAREST and facing > grazing * depth:
                    drawn[count], pixels[count] = i, int(v) * _PIXELS + int(u)
                    own_offsets[count] = offset
                    count += 1
        for n in range(count):
            i, front = drawn[n], buffer[pixels[n]] & 0xFFFFFFFF
            behind = 0.0
            for axis in range(3):
                behind += (points[front, axis] - points[i, axis]) * points[front, NX + axis]
            if behind < _BEHIND:
                best[i], offsets[i] = index, own_offsets[n]
    return best, offsets
