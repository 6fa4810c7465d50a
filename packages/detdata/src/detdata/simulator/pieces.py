"""Pieces of furniture, and what builds them.

A piece stands on z = 0 around the origin, with its width along x and its back towards +y.
"""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

from detdata.records import Floats
from detdata.rooms.furniture import BALL, BOX, CYLINDER, Builder, Part, Size
from detdata.simulator.meshes import MATERIALS, Library, Mesh

CUSHION, BLOB, BOWL, SHEET, HOLE = range(3, 8)
"""Beside the simple rooms' shapes. A sheet is a box's front alone. A bowl or a hole cuts into all
that was built before it."""

Colour = tuple[float, float, float]


def part(
    shape: int, base: Size, size: Size, colour: Colour, lean: float = 0, yaw: float = 0
) -> Part:
    """`base` is the middle of its underside. It leans back about its centre, and then turns."""
    return [shape, base[0], base[1], base[2] + size[2] / 2, *size, *colour, lean, yaw]


box, rod, ball, cushion, blob, bowl, sheet = (
    partial(part, shape) for shape in (BOX, CYLINDER, BALL, CUSHION, BLOB, BOWL, SHEET)
)
hole = partial(part, HOLE, colour=(0, 0, 0))


class Piece(NamedTuple):
    label: str
    """Empty if it is of no class."""
    size: Size
    parts: Floats
    """(n, 12): shape, centre, size, colour, lean and yaw."""
    mesh: Mesh | None = None
    """Stretched to `size`."""
    palette: tuple[Colour, ...] = ()
    """Of the mesh's materials."""
    rumple: float = 0.0
    """The depth of its wrinkles, in metres."""
    pattern: float = 0.05
    """How much its colour varies."""
    gaps: float = 0.0
    """The share of it that gives a sensor no echo."""
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    yaw: float = 0.0

    def moved(self, x: float = 0, y: float = 0, z: float = 0, yaw: float = 0) -> "Piece":
        """Turned about the origin, then shifted."""
        cos, sin = math.cos(yaw), math.sin(yaw)
        x, y = x + cos * self.x - sin * self.y, y + sin * self.x + cos * self.y
        return Piece(*self[:-4], x, y, self.z + z, self.yaw + yaw)

    def backed(self, x: float = 0, z: float = 0, gap: float = 0) -> "Piece":
        """With its back to a wall at y = 0."""
        return self.moved(x, -self.size[1] / 2 - gap, z)

    @property
    def bounds(self) -> tuple[float, ...]:
        """The low corner and the high corner."""
        (w, d, h), cos, sin = self.size, abs(math.cos(self.yaw)), abs(math.sin(self.yaw))
        dx, dy = (w * cos + d * sin) / 2, (w * sin + d * cos) / 2
        return self.x - dx, self.y - dy, self.z, self.x + dx, self.y + dy, self.z + h


Group = list[Piece]
"""Pieces that are placed together. Where they stand against a wall, that is at y = 0."""


def assembled(label: str, size: Size, parts: list[Part]) -> Piece:
    return Piece(label, size, np.array(parts, float).reshape(-1, 12))


def moved(group: Iterable[Piece], x: float = 0, y: float = 0, yaw: float = 0) -> Group:
    return [piece.moved(x, y, 0, yaw) for piece in group]


def bounds(group: Group) -> tuple[float, ...]:
    columns = list(zip(*(piece.bounds for piece in group), strict=True))
    return *map(min, columns[:3]), *map(max, columns[3:])


def spaced(length: float, count: int) -> list[float]:
    """The middles of equal shares of a length around 0."""
    return [((i + 0.5) / count - 0.5) * length for i in range(count)]


class Dice(Random):
    """Draws numbers, colours and meshes. For single numbers it is ten times as fast as NumPy."""

    meshes: Library

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick[Choice](self, weights: Mapping[Choice, float]) -> Choice:
        return self.choices(list(weights), list(weights.values()))[0]

    def sign(self) -> int:
        return self.choice((-1, 1))

    def within(self, *ranges: tuple[float, float]) -> list[float]:
        return [self.uniform(*ends) for ends in ranges]

    def tinted(self, colour: Colour, light: float = 1, spread: float = 0.02) -> Colour:
        r, g, b = (max(0.01, value * light + self.gauss(0, spread)) for value in colour)
        return r, g, b

    def white(self) -> Colour:
        return self.tinted((1, 0.98, 0.93), self.uniform(0.72, 0.95), 0.015)

    def dark(self) -> Colour:
        return self.tinted((1, 1, 1), self.uniform(0.05, 0.22), 0.01)

    def grey(self) -> Colour:
        return self.tinted((1, 0.97, 0.92), self.uniform(0.2, 0.7))

    def wood(self) -> Colour:
        blue = self.uniform(0.28, 0.66)
        return self.tinted((1, 0.4 + 0.62 * blue, blue), self.uniform(0.22, 0.88))

    def paint(self) -> Colour:
        return self.tinted((1, 0.96, 0.92), self.uniform(0.15, 0.8), self.choice((0.02, 0.08, 0.2)))

    def fabric(self) -> Colour:
        return self.pick({self.dark: 3, self.paint: 5, self.wood: 2, self.white: 0.8})()

    def board(self) -> Colour:
        return self.pick({self.wood: 5.5, self.white: 2, self.dark: 1, self.paint: 1.5})()

    def metal(self) -> Colour:
        return self.dark() if self.chance(0.5) else self.tinted((1, 1, 1), self.uniform(0.3, 0.7))

    def mesh(
        self, role: str, label: str, colour: Colour, size: Size | None = None, share: float = 1
    ) -> Piece | None:
        """For that share of the calls, a mesh if there is one. By default near its own size."""
        if role not in self.meshes or not self.chance(share):
            return None
        mesh = self.choice(self.meshes[role])
        w, d, h = size or (side * self.uniform(0.86, 1.14) for side in mesh.size.tolist())
        others = (self.choice((colour, self.fabric())) for _ in range(MATERIALS - 1))
        return assembled(label, (w, d, h), [])._replace(mesh=mesh, palette=(colour, *others))

    def simple(self, builder: Builder, label: str) -> Piece:
        """A piece of the simple rooms."""
        parts = np.array(
            [[*row, 0, 0] for row in builder(np.random.default_rng(self.getrandbits(32)))]
        )
        w, d, h = (np.abs(parts[:, 1:4]) + parts[:, 4:7] / 2).max(0).tolist()
        return Piece(label, (2 * w, 2 * d, h), parts)
