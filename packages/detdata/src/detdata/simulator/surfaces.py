"""Points on every surface of a room, whether or not a sensor would see them."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from detdata.records import Floats
from detdata.rooms.furniture import BALL, BOX, CYLINDER
from detdata.simulator.meshes import SPACING
from detdata.simulator.pieces import BLOB, BOWL, CUSHION, HOLE, SHEET, Group

X, Y, Z, NX, NY, NZ, RED, GREEN, BLUE, RADIUS, PIECE = range(11)
"""The columns of a table of points. One that has been cut away has a radius of 0."""

_ROUNDING = 0.06
"""Metres, of a cushion's edges."""
_THIN = 0.04
"""Metres. Fusing depth images loses legs and bars that are thinner than about this."""

Vector = tuple[float, float, float]

jit = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


class Pose(NamedTuple):
    x: float
    y: float
    z: float
    cos: float
    sin: float


def surface_points(pieces: Group, spacings: Floats, thin_kept: float, seed: int) -> Floats:
    """(N, 11) float32.

    Args:
        spacings: metres between each piece's points.
        thin_kept: the share of thin parts that are not left out.
    """
    parts = np.concatenate([piece.parts for piece in pieces])
    owners = np.repeat(np.arange(len(pieces)), [len(piece.parts) for piece in pieces])
    poses = np.array([(p.x, p.y, p.z, math.cos(p.yaw), math.sin(p.yaw)) for p in pieces])
    w, d, h = (parts[:, 4:7] / spacings[owners, None] + 1).T
    meshes = [(i, piece, piece.mesh) for i, piece in enumerate(pieces) if piece.mesh]
    most = int(2 * (w * d + d * h + h * w).sum()) + sum(len(m.points) for *_, m in meshes)
    table = np.empty((most, 11), np.float32)

    count = 0
    for i, piece, mesh in meshes:  # first, so that basins cut into them
        size = np.array(piece.size)
        own = SPACING * float(np.prod(size / mesh.size)) ** (1 / 3)
        look = np.array(piece.palette), max(own, spacings[i]), min(1, (own / spacings[i]) ** 2)
        count = _add_mesh(table, count, mesh.points, size, Pose(*poses[i]), i, *look)
    return table[: _add_parts(table, count, parts, owners, poses, spacings, thin_kept, seed)]


@jit
def _write(row: Floats, point: Vector, normal: Vector, pose: Pose) -> None:
    (x, y, z), (u, v, w) = point, normal
    scale = 1 / math.sqrt(u * u + v * v + w * w + 1e-12)
    row[X], row[Y] = pose.x + pose.cos * x - pose.sin * y, pose.y + pose.sin * x + pose.cos * y
    row[NX], row[NY] = (pose.cos * u - pose.sin * v) * scale, (pose.sin * u + pose.cos * v) * scale
    row[Z], row[NZ] = pose.z + z, w * scale


@jit
def _add_mesh(
    table: Floats,
    count: int,
    points: NDArray[np.int8],
    size: Floats,
    pose: Pose,
    piece: int,
    palette: Floats,
    spacing: float,
    share: float,
) -> int:
    w, d, h = size[0] / 254, size[1] / 254, size[2] / 254
    for i in range(len(points)):
        if i * 0.6180339887 % 1 < share:
            p, row = points[i], table[count]
            _write(
                row,
                (p[0] * w, p[1] * d, (p[2] + 127.0) * h),
                (p[3] * 1.0, p[4] * 1.0, p[5] * 1.0),
                pose,
            )
            row[RED], row[GREEN], row[BLUE] = palette[p[6], 0], palette[p[6], 1], palette[p[6], 2]
            row[RADIUS], row[PIECE] = 0.7 * spacing, piece
            count += 1
    return count


@jit
def _shaped(shape: int, unit: Vector, face: Vector, half: Vector) -> tuple[Vector, Vector]:
    """A point and its normal, from a point on a face of the cube that reaches from -1 to 1."""
    (u, v, w), (a, b, c) = unit, half
    if shape == CYLINDER:
        pull = max(abs(u), abs(v)) / math.sqrt(u * u + v * v + 1e-12)
        return (u * pull * a, v * pull * b, w * c), face if face[2] else (u / a, v / b, 0.0)
    if shape == BALL:
        pull = 1 / math.sqrt(u * u + v * v + w * w)
        return (u * pull * a, v * pull * b, w * pull * c), (u / a, v / b, w / c)
    if shape == BLOB:
        pull = 1 / math.sqrt(math.sqrt(u**4 + v**4 + w**4))
        return (u * pull * a, v * pull * b, w * pull * c), (u**3 / a, v**3 / b, w**3 / c)
    if shape == BOWL:  # the lower half of a blob, from within
        w = (w - 1) / 2
        pull = 1 / math.sqrt(math.sqrt(u**4 + v**4 + w**4))
        point = u * pull * a, v * pull * b, (2 * w * pull + 1) * c
        return point, (-(u**3) / a, -(v**3) / b, -(w**3) / (2 * c))
    x, y, z = u * a, v * b, w * c
    if shape == CUSHION:
        r = min(_ROUNDING, a, b, c)
        i, j, k = min(max(x, r - a), a - r), min(max(y, r - b), b - r), min(max(z, r - c), c - r)
        x, y, z = x - i, y - j, z - k
        pull = r / math.sqrt(x * x + y * y + z * z + 1e-12)
        return (i + x * pull, j + y * pull, k + z * pull), (x, y, z)
    return (x, y, z), face


@jit
def _cut(table: Floats, count: int, pose: Pose, half: Vector, is_bowl: bool) -> None:
    reach = half[0] + half[1]
    for i in range(count):
        x, y = table[i, X] - pose.x, table[i, Y] - pose.y
        if (
            max(abs(x), abs(y)) < reach
            and -half[2] < table[i, Z] - pose.z < half[2] + 0.02 * is_bowl
        ):
            u, v = (pose.cos * x + pose.sin * y) / half[0], (pose.cos * y - pose.sin * x) / half[1]
            if (u**4 + v**4 if is_bowl else max(abs(u), abs(v))) < 1:
                table[i, RADIUS] = 0


@jit
def _add_parts(
    table: Floats,
    count: int,
    parts: Floats,
    owners: NDArray[np.int64],
    poses: Floats,
    spacings: Floats,
    thin_kept: float,
    seed: int,
) -> int:
    noise = np.uint32(seed | 1)
    for index, part in enumerate(parts):
        piece, shape = owners[index], int(part[0])
        x, y, z, cos, sin = poses[piece]
        x, y = x + cos * part[1] - sin * part[2], y + sin * part[1] + cos * part[2]
        turn = math.atan2(sin, cos) + part[11]
        pose = Pose(x, y, z + part[3], math.cos(turn), math.sin(turn))
        half, spacing = (part[4] / 2, part[5] / 2, part[6] / 2), spacings[piece]
        if shape in (HOLE, BOWL):
            _cut(table, count, pose, half, shape == BOWL)
        second_longest = 2 * (sum(half) - max(half) - min(half))
        is_lost = second_longest < _THIN and (index + seed) * 0.6180339887 % 1 > thin_kept
        if shape == HOLE or is_lost or second_longest <= 0:
            continue

        upright, back = math.cos(part[10]), math.sin(part[10])
        for face in range(6):
            axis, side = face // 2, face % 2 * 2.0 - 1
            is_hidden = face == 4 and part[10] == 0 and pose.z < 1.2 and shape in (BOX, CYLINDER)
            if is_hidden or (shape == SHEET and face != 2) or (shape == BOWL and face == 5):
                continue
            across, along = half[(axis + 1) % 3], half[(axis + 2) % 3]
            rows, columns = int(2 * across / spacing) + 1, int(2 * along / spacing) + 1
            normal = side * (axis == 0), side * (axis == 1), side * (axis == 2)
            for i in range(rows):
                for j in range(columns):
                    noise = np.uint32(noise * np.uint32(1664525) + np.uint32(1013904223))
                    s = (i + 0.15 + (noise >> 24) * (0.7 / 255)) * (2 / rows) - 1
                    t = (j + 0.15 + (noise >> 16 & 255) * (0.7 / 255)) * (2 / columns) - 1
                    unit = (
                        (side, s, t) if axis == 0 else (t, side, s) if axis == 1 else (s, t, side)
                    )
                    (a, b, c), (u, v, w) = _shaped(shape, unit, normal, half)
                    point = a, upright * b + back * c, upright * c - back * b
                    row = table[count]
                    _write(row, point, (u, upright * v + back * w, upright * w - back * v), pose)
                    row[RED], row[GREEN], row[BLUE] = part[7], part[8], part[9]
                    row[RADIUS], row[PIECE] = 0.7 * spacing, piece
                    count += 1
    return count
