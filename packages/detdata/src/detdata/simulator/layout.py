"""The plan of a room, and where each group of furniture goes in it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from detdata.simulator import clutter, openings
from detdata.simulator import groups as g
from detdata.simulator.kinds import ANYWHERE, KINDS
from detdata.simulator.pieces import (
    Colour,
    Dice,
    Group,
    Piece,
    assembled,
    bounds,
    box,
    moved,
    sheet,
)

_TRIES = 14
_QUARTER = math.pi / 2


class Wall(NamedTuple):
    x: float
    y: float
    """This and `x`: its middle."""
    yaw: float
    """Of a piece with its back to it."""
    length: float
    is_outer: bool


@dataclass
class Room:
    """The floor is z = 0, with its middle at the origin."""

    rng: Dice
    width: float
    depth: float
    height: float
    paint: Colour
    flooring: Colour
    shell: Group = field(default_factory=list)
    """The floor and the walls."""
    pieces: Group = field(default_factory=list)
    walls: list[Wall] = field(default_factory=list)
    taken: list[tuple[float, ...]] = field(default_factory=list)
    """The bounds of all that is in the way."""

    def is_clear(self, space: tuple[float, ...], margin: float = -0.011) -> bool:
        x0, y0, z0, x1, y1, z1 = space
        x0, y0, x1, y1 = x0 - margin, y0 - margin, x1 + margin, y1 + margin
        return (
            max(-x0, x1) <= self.width / 2
            and max(-y0, y1) <= self.depth / 2
            and not any(
                x0 < d and a < x1 and y0 < e and b < y1 and z0 < f and c < z1
                for a, b, c, d, e, f in self.taken
            )
        )

    def add_to_wall(self, group: Group, gaps: bool = True, outer: bool = False) -> bool:
        rng, (x0, y0, z0, x1, _, z1) = self.rng, bounds(group)
        outline = assembled("", (x1 - x0, -y0, z1 - z0), []).backed((x0 + x1) / 2, z0)
        walls = [w for w in self.walls if w.length > x1 - x0 and (w.is_outer or not outer)]
        for wall in rng.choices(walls, [w.length for w in walls], k=_TRIES) if walls else ():
            # Things end up in corners more often than by chance.
            place = min(1, max(-1, rng.uniform(-1.4, 1.4) if gaps else rng.uniform(-1, 1)))
            along = place * (wall.length - x1 + x0) / 2 - (x0 + x1) / 2
            gap = rng.choice((0.01, 0.03, 0.07, 0.25)) if gaps and z0 < 0.05 else 0
            origin = assembled("", (0, 0, 0), []).moved(along, -gap).moved(*wall[:2], 0, wall.yaw)
            if self.is_clear(outline.moved(origin.x, origin.y, 0, wall.yaw).bounds):
                self._add(moved(group, origin.x, origin.y, wall.yaw))
                return True
        return False

    def add_freely(self, group: Group, askew: float) -> bool:
        rng, (x0, y0, _, x1, y1, z1) = self.rng, bounds(group)
        group = moved(group, -(x0 + x1) / 2, -(y0 + y1) / 2)
        outline = assembled("", (x1 - x0, y1 - y0, z1), [])
        for _ in range(_TRIES):
            yaw = rng.randrange(4) * _QUARTER + (rng.random() * 3 if rng.chance(askew) else 0)
            yaw += rng.gauss(0, 0.02)
            _, _, _, dx, dy, _ = outline.moved(yaw=yaw).bounds
            x, y = rng.within((-1, 1), (-1, 1))
            x, y = x * (self.width / 2 - dx), y * (self.depth / 2 - dy)
            if self.is_clear(outline.moved(x, y, 0, yaw).bounds, margin=0.05):
                self._add(moved(group, x, y, yaw))
                return True
        return False

    def _add(self, group: Group) -> None:
        self.pieces += group
        self.taken += [piece.bounds for piece in group if piece.label or max(piece.size) > 0.35]


def furnished_room(rng: Dice) -> Room:
    kinds = list(KINDS.values())
    uses = rng.choices(kinds, [kind.share for kind in kinds], k=rng.pick({1: 86, 2: 14}))
    if rng.chance(0.04):  # a studio flat
        uses = [KINDS[name] for name in ("living room", "kitchen", "bedroom", "bathroom")]
    kind, scale = uses[0], rng.lognormvariate(0, 0.3) / len(uses) ** 0.15
    room = _empty_room(rng, scale * sum(use.area for use in uses))

    def times(typical: float) -> range:
        return range(int(typical * max(1, scale) + rng.random()))

    for _ in times(kind.doors * rng.uniform(0.6, 1.4)):
        may_open = rng.chance(0.8)
        door = openings.door(rng, room.paint, room.flooring, may_open)
        room.add_to_wall(door, gaps=False, outer=may_open)
    for _ in times(kind.windows * rng.choice((0.3, 1, 1.7))):
        for _ in range(2):
            window = openings.window(rng, room.paint, room.height, kind.curtained)
            if room.add_to_wall(window, gaps=False, outer=True):
                break
    for use in uses:
        for arrange in (a for a, typical in use.free.items() for _ in times(typical)):
            room.add_freely(arrange(rng), askew=0.12) or room.add_freely(arrange(rng), askew=0)
        for arrange in (a for a, typical in use.by_wall.items() for _ in times(typical)):
            room.add_to_wall(arrange(rng)) or room.add_to_wall(arrange(rng))
    mess = rng.uniform(0.3, 1.7) * min(1, kind.area / 10)
    for arrange in (a for a, typical in ANYWHERE.items() for _ in times(typical * mess)):
        room.add_to_wall(arrange(rng))
    for _ in times(1.5 * mess):
        loose = rng.pick(
            {g.alone(clutter.floor_thing): 6, g.chairs: 1.3, g.bins: 0.6, g.armchairs: 0.3}
        )
        room.add_freely(loose(rng), askew=0.7)
    return room


def _empty_room(rng: Dice, area: float) -> Room:
    aspect = rng.uniform(1, 1.7) if rng.chance(0.9) else rng.uniform(1.7, 3)
    w, d = math.sqrt(area * aspect), max(1.55, math.sqrt(area / aspect))
    paint = rng.tinted(rng.white(), rng.uniform(0.75, 1), 0.03) if rng.chance(0.75) else rng.paint()
    flooring = rng.pick({rng.grey: 3, rng.paint: 2, rng.wood: 4, rng.white: 1, rng.dark: 1})()
    room = Room(rng, w, d, rng.uniform(2.35, 3.1), paint, flooring)
    skirting = rng.choice((rng.white(), rng.dark(), rng.wood(), paint)), rng.uniform(0.06, 0.14)
    if rng.chance(0.15):  # panelling or tiles
        skirting = rng.board(), rng.uniform(0.7, 1.5)

    def add_wall(wall: Wall) -> None:
        colour, (facing, faced) = paint if rng.chance(0.88) else rng.board(), skirting
        parts = [
            sheet((0, 0, faced), (wall.length, 0, room.height - faced), colour),
            sheet((0, -0.012, 0), (wall.length, 0, faced), facing),
        ]
        if rng.chance(0.1):  # a soffit or a beam
            z, deep = rng.within((2.0, 2.3), (0.1, 0.5))
            parts.append(box((0, -deep / 2, z), (wall.length, deep, room.height - z), colour))
        if rng.chance(0.12):  # a dado, a rail or a duct
            z, high, deep = rng.within((0.1, 1.0), (0.05, 0.3), (0.02, 0.12))
            parts.append(
                box((0, 0, z), (wall.length, deep, high), rng.choice((paint, rng.board())))
            )
        room.walls.append(wall)
        face = assembled("", (0, 0, 0), parts)._replace(pattern=rng.choice((0.02, 0.05, 0.12)))
        room.shell.append(face.moved(wall.x, wall.y, 0, wall.yaw))

    def add_walls(block: Piece, is_outer: bool) -> None:
        """Around a room, they face inwards; around a block in it, outwards."""
        for side in range(4):
            length, reach = block.size[side % 2], block.size[1 - side % 2] / 2
            face = assembled("", (0, 0, 0), []).moved(0, reach if is_outer else -reach)
            face = face.moved(yaw=side * _QUARTER).moved(block.x, block.y, 0, block.yaw)
            if is_outer or (abs(face.x) < w / 2 - 0.02 and abs(face.y) < d / 2 - 0.02):
                add_wall(Wall(face.x, face.y, face.yaw, length, is_outer))

    floor = [sheet((0, 0, -d / 2), (w, 0, d), flooring, _QUARTER)]
    if rng.chance(0.3):
        a, b, x, y = rng.within(
            (0.2 * w, 0.6 * w), (0.2 * d, 0.6 * d), (-w / 5, w / 5), (-d / 5, d / 5)
        )
        floor.append(sheet((x, y, 0.02 - b / 2), (a, 0, b), rng.fabric(), _QUARTER))
    room.shell.append(
        assembled("", (0, 0, 0), floor)._replace(pattern=rng.choice((0.05, 0.1, 0.2)))
    )
    add_walls(assembled("", (w, d, 0), []), is_outer=True)

    # Blocks make the plan an L, a T or a U, and give it pillars and partitions.
    for _ in range(rng.choice((0, 1, 1, 2, 3)) if area > 7 else rng.randint(0, 1)):
        a, b = rng.within((0.15 * w, 0.42 * w), (0.15 * d, 0.42 * d))
        shape = rng.pick({"corner": 4, "pillar": 3, "partition": 1.5, "slant": 0.5})
        if shape == "pillar":
            a, b = rng.within((0.25, 0.7), (0.15, 0.5))
        elif shape == "partition":
            a = 0.12
        x = (w - a) / 2 * (rng.sign() if shape == "corner" else rng.uniform(-0.7, 0.7))
        block = assembled("", (a, b, room.height), []).moved(x, rng.sign() * (d - b) / 2)
        if shape == "slant":
            corner = rng.sign() * (w / 2 - 0.03), rng.sign() * (d / 2 - 0.03)
            block = assembled("", (2 * a, 2 * a, room.height), []).moved(*corner, 0, math.pi / 4)
        if shape == "slant" or room.is_clear(block.bounds):
            add_walls(block, is_outer=False)
            room.taken.append(block.bounds)
    return room
