"""Furnishing a room."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from detdata.geometry import hulls, turn_matrix
from detdata.records import Floats
from detdata.rooms import furniture as f

_TRIES = 12

# What a kind of room may have along its walls, and in its middle.
_KINDS: list[tuple[list[f.Builder], list[f.Builder]]] = [
    ([f.bed, f.cabinet, f.cabinet, f.desk, f.bookshelf, f.garbagebin], [f.chair]),
    ([f.sofa, f.sofa, f.bookshelf, f.bookshelf, f.cabinet], [f.table, f.chair]),
    ([f.desk, f.desk, f.desk, f.bookshelf, f.cabinet, f.garbagebin], [f.table]),
    ([f.refrigerator, f.cabinet, f.cabinet, f.cabinet, f.garbagebin], [f.table, f.table]),
    ([f.bathtub, f.toilet, f.toilet, f.cabinet, f.garbagebin], [f.garbagebin]),
]
_ON_WALLS: list[tuple[f.Builder, float]] = [
    (f.door, 0),
    (f.window, 0.9),
    (f.curtain, 0.25),
    (f.picture, 1.3),
    (f.picture, 1.2),
]


class Piece(NamedTuple):
    name: str
    parts: Floats
    """(n, 10), around the middle of the box and before its turn."""
    box: Floats

    def at(self, x: float, y: float, floor: float, yaw: float) -> "Piece":
        return self._replace(box=np.array([x, y, floor + self.box[5] / 2, *self.box[3:6], yaw]))

    def beside(self, other: "Piece", x: float, y: float, turn: float, floor: float = 0) -> "Piece":
        """Placed at (x, y) of another piece's frame."""
        centre = other.box[:3] + turn_matrix(other.box[6]) @ [x, y, 0]
        return self.at(centre[0], centre[1], floor, other.box[6] + turn)


def _piece(name: str, parts: list[f.Part]) -> Piece:
    table = np.array(parts)
    low, high = (
        (table[:, 1:4] - table[:, 4:7] / 2).min(0),
        (table[:, 1:4] + table[:, 4:7] / 2).max(0),
    )
    table[:, 1:4] -= (low + high) / 2
    return Piece(name, table, np.array([*(low + high) / 2, *(high - low), 0]))


@dataclass
class Room:
    """The floor is z = 0, with its middle at the origin. There is no ceiling, as in most scans."""

    size: Floats
    rotated: bool
    rng: np.random.Generator
    pieces: list[Piece] = field(default_factory=list)

    def build(self, builder: f.Builder) -> Piece:
        return _piece(builder.__name__, builder(self.rng))

    def add(self, piece: Piece, overlaps: Piece | None = None) -> bool:
        """Add a piece if it is within the walls and clear of all others but `overlaps`."""
        others = [other.box for other in self.pieces if other is not overlaps]
        own, *_ = every = hulls(np.array([piece.box, *others]))
        within = (np.abs(own[:2]) + own[3:5] / 2 <= self.size[:2] / 2 + 1e-6).all()
        apart = np.abs(every[1:, :3] - own[:3]) >= (every[1:, 3:6] + own[3:6]) / 2 - 1e-6
        if fits := bool(within and apart.any(1).all()):
            self.pieces.append(piece)
        return fits

    def add_to_wall(self, piece: Piece, floor: float = 0, gap: float = 0) -> bool:
        for _ in range(_TRIES):
            wall = int(self.rng.integers(4))
            length, depth = self.size[wall % 2], self.size[1 - wall % 2]
            along = self.rng.uniform(-0.5, 0.5) * (length - piece.box[3])
            x, y, _ = turn_matrix(wall * np.pi / 2) @ [along, (depth - piece.box[4]) / 2 - gap, 0]
            if self.add(piece.at(x, y, floor, wall * np.pi / 2)):
                return True
        return False

    def add_touching(self, piece: Piece, other: Piece) -> bool:
        """Side by side, with their backs in line."""
        x = self.rng.choice([-1, 1]) * (other.box[3] + piece.box[3]) / 2
        return self.add(piece.beside(other, x, (other.box[4] - piece.box[4]) / 2, 0))

    def add_anywhere(self, piece: Piece) -> bool:
        for _ in range(_TRIES):
            x, y = self.rng.uniform(-0.42, 0.42, 2) * self.size[:2]
            turns = self.rng.uniform(0, 4) if self.rotated else self.rng.integers(4)
            if self.add(piece.at(x, y, 0, turns * np.pi / 2)):
                return True
        return False

    def seat(self, table: Piece) -> None:
        """Push chairs of one kind under a table or desk."""
        chair, count = self.build(f.chair), max(1, int(table.box[3] / 0.7))
        places = [(x, side) for x in np.arange(count) - (count - 1) / 2 for side in (-1, 1)]
        for x, side in [(0, -1)] if table.name == "desk" else places:
            y = side * (table.box[4] / 2 + self.rng.uniform(-0.12, 0.3))
            turn = (side < 0) * np.pi + self.rng.normal(0, 0.2)
            if self.rng.random() < 0.8:
                self.add(chair.beside(table, 0.7 * x, y, turn), overlaps=table)

    @cached_property
    def shell(self) -> Piece:
        (w, d, h), colour = self.size, f.white(self.rng) * self.rng.uniform(0.7, 1, 3) ** 0.3
        parts = [f.part((0, 0, -0.1), (w, d, 0.1), f.wood(self.rng))]
        for sign in (-1, 1):
            parts.append(f.part((sign * (w + 0.1) / 2, 0, 0), (0.1, d, h), colour))
            parts.append(f.part((0, sign * (d + 0.1) / 2, 0), (w, 0.1, h), colour))
        return _piece("shell", parts)


def furnish(rng: np.random.Generator, rotated: bool) -> Room:
    kind = int(rng.integers(len(_KINDS)))
    along_walls, in_middle = _KINDS[kind]
    longest = 4.5 if f.bathtub in along_walls else 7.0
    room = Room(
        np.array([*rng.uniform(longest / 2, longest, 2), rng.uniform(2.4, 2.8)]), rotated, rng
    )

    for builder, floor in _ON_WALLS:
        if builder is f.door or rng.random() < 0.6:
            room.add_to_wall(room.build(builder), floor * rng.uniform(0.85, 1.15))
    # One piece from any kind of room keeps a room's kind from giving its classes away.
    stray = rng.choice(np.array(_KINDS[rng.integers(len(_KINDS))][0]))
    last = None
    for builder in [*along_walls, stray]:
        if rng.random() < 0.15:
            continue
        piece = room.build(builder)
        if rotated and rng.random() < 0.4:
            placed = room.add_anywhere(piece)
        else:
            placed = last is not None and rng.random() < 0.4 and room.add_touching(piece, last)
            placed = placed or room.add_to_wall(piece, gap=rng.uniform(0, 0.08))
        last = room.pieces[-1] if placed else last
    for builder in in_middle:
        room.add_anywhere(room.build(builder))

    for piece in list(room.pieces):
        if piece.name in ("table", "desk") and piece.box[5] > 0.6:
            room.seat(piece)
        if piece.name in ("table", "desk", "cabinet"):
            for x, y in rng.uniform(-0.3, 0.3, (rng.integers(4), 2)) * piece.box[3:5]:
                room.add(room.build(f.clutter).beside(piece, x, y, rng.uniform(0, 3), piece.box[5]))
    for builder in [f.clutter] * rng.integers(2, 7) + [f.lamp] * rng.integers(3):
        room.add_anywhere(room.build(builder))
    return room
