"""Furniture as people arrange it. A group's back is at y = 0, whether or not a wall is there."""

import math
from collections.abc import Callable

from detdata.simulator import casework, clutter, seating
from detdata.simulator.clutter import strewn
from detdata.simulator.pieces import Dice, Group, Piece, assembled, bounds, box, moved, spaced


def _any_chair(rng: Dice, office: float) -> Piece:
    piece = seating.office_chair(rng) if rng.chance(office) else seating.chair(rng)
    return piece._replace(gaps=rng.choice((0, 0, 0.1, 0.25)))


def _seated(rng: Dice, chair: Piece, x: float, edge: float, untidy: float) -> Group:
    """A chair at an edge that faces +y, often pushed under it."""
    y = edge + rng.uniform(-0.14, 0.2) + abs(rng.gauss(0, 0.25 * untidy))
    placed = chair.moved(x + rng.gauss(0, 0.04), y, 0, rng.gauss(0, 0.06 + 0.7 * untidy))
    if rng.chance(0.05):
        return [placed, clutter.lump(rng, 0.4, 0.3, 0.3).moved(placed.x, placed.y, 0.45)]
    return [placed]


def _backed(group: Group) -> Group:
    return moved(group, y=-bounds(group)[4])


def _set_table(rng: Dice, table: Piece, chair: Piece, sides: list[int], untidy: float) -> Group:
    """`sides` count quarter turns from the back."""
    group, taken = [table, *strewn(rng, table, rng.choice((0, 1, 4)))], rng.uniform(0.65, 1.1)
    for side in sides:
        length, depth = table.size[side % 2], table.size[1 - side % 2]
        count = max(1, int(length / (chair.size[0] + rng.uniform(0.05, 0.3))))
        for x in spaced(length, count):
            if rng.chance(taken):
                group += moved(_seated(rng, chair, x, depth / 2, untidy), yaw=side * math.pi / 2)
    return group


def dining(rng: Dice) -> Group:
    w, d, h = rng.within((0.75, 1.9), (0.7, 1.05), (0.7, 0.78))
    is_round, chair = rng.chance(0.3), _any_chair(rng, 0.2)
    if rng.chance(0.06):  # to stand at
        h, chair = h + 0.3, seating.stool(rng)
    across = rng.uniform(0.7, 1.4)
    table = casework.table(rng, (across, across, h) if is_round else (w, d, h), is_round)
    sides = rng.choice(([0, 1, 2, 3], [0, 1, 2, 3], [0, 2], [1, 2, 3], [1, 3]))
    group = _set_table(rng, table, chair, sides, rng.random() ** 2)
    if is_round:
        group = [table, *moved(group[1:], yaw=rng.uniform(0, math.tau))]
    return _backed(group)


def conference(rng: Dice) -> Group:
    w, d, h = rng.within((1.8, 5.2), (0.9, 1.7), (0.71, 0.77))
    table = casework.table(rng, (w, d, h), rng.chance(0.15))
    return _backed(_set_table(rng, table, _any_chair(rng, 0.7), [0, 1, 2, 3], rng.random() ** 2))


def classroom(rng: Dice) -> Group:
    w, d, h, pitch = rng.within((1.1, 2.6), (0.45, 0.8), (0.7, 0.76), (0.8, 1.15))
    table, chair = casework.table(rng, (w, d, h)), _any_chair(rng, 0.35)
    columns, aisle, untidy = rng.randint(1, 2), rng.choice((0.02, 0.6)), rng.random() ** 2 / 2
    return [
        piece
        for row in range(rng.randint(2, 3))
        for x in spaced(columns * (w + aisle), columns)
        for piece in moved(
            _set_table(rng, table, chair, [2], untidy), x, -d / 2 - row * (d + pitch)
        )
    ]


def workstations(rng: Dice) -> Group:
    w, d, h = rng.within((0.95, 2.0), (0.58, 0.9), (0.71, 0.82))
    desk, chair, group = casework.desk(rng, (w, d, h)), _any_chair(rng, 0.7), list[Piece]()
    count = rng.choice((1, 1, 1, 2, 3))
    is_shared = count > 1 and rng.chance(0.35)
    if is_shared:
        group.append(casework.desk(rng, (count * w, d, h)).backed())
    for x in spaced(count * (w + 0.02), count):
        own = [] if is_shared else [desk]
        own += strewn(rng, desk, rng.choice((3, 8, 14, 22)))
        screens = rng.choice((0, 0, 1, 1, 2))
        for across in spaced(0.56 * screens, screens):
            monitor = clutter.screen(rng, rng.uniform(0.42, 0.6), rng.uniform(0.08, 0.18))
            own.append(monitor.moved(across, d / 5, h, rng.gauss(-across, 0.15)))
        if rng.chance(0.25):
            own.append(clutter.lamp(rng, 0.5).moved(rng.sign() * w * 0.4, d / 4, h))
        if rng.chance(0.85):
            own += moved(_seated(rng, chair, rng.gauss(0, w / 8), d / 2, rng.random()), yaw=math.pi)
        if rng.chance(0.2):
            size = w * rng.uniform(0.6, 1), 0.35, rng.uniform(0.35, 0.9)
            hung = casework.shelves(rng, size, has_books=rng.chance(0.5))
            hung = casework.cabinet(rng, size) if rng.chance(0.5) else hung
            own.append(hung.moved(0, (d - 0.35) / 2, rng.uniform(1.3, 1.5)))
        if rng.chance(0.55):
            filing = casework.drawers(rng, (0.4, 0.52, h - 0.1), "cabinet", rng.metal())
            under = rng.choice((filing, filing, clutter.trash_bin(rng), clutter.machine(rng)))
            own.append(under.moved(rng.sign() * (w / 2 + rng.choice((-0.27, 0.25))), -0.05))
        group += moved(own, x, -d / 2)
    return group


def desk_island(rng: Dice) -> Group:
    """Desks back to back, perhaps with a screen between them."""
    group = [*workstations(rng), *moved(workstations(rng), yaw=math.pi)]
    if rng.chance(0.5):
        size = 2 * bounds(group)[3], 0.05, rng.uniform(1.1, 1.6)
        group.append(assembled("", size, [box((0, 0, 0), size, rng.paint())]))
    return _backed(group)


def _low_table(rng: Dice, is_end: bool) -> Group:
    w, d, h = rng.within((0.7, 1.35), (0.45, 0.8), (0.36, 0.52))
    if is_end:
        w, d, h = rng.within((0.42, 0.7), (0.42, 0.68), (0.42, 0.66))
    is_round = rng.chance(0.25)
    table = casework.table(rng, (w, w if is_round and w < 1 else d, h), is_round)
    if is_end and rng.chance(0.35):
        return [table, clutter.lamp(rng, rng.uniform(0.4, 0.7)).moved(z=h)]
    return [table, *strewn(rng, table, rng.choice((0, 3, 8)))]


def lounge(rng: Dice) -> Group:
    is_corner = rng.chance(0.17)
    sofa = seating.corner_sofa(rng) if is_corner else seating.sofa(rng)
    (w, d, _), group = sofa.size, [sofa.backed()]
    for _ in range(rng.choice((0, 0, 1, 2, 4, 6))):
        cushion = clutter.pillow(rng, rng.uniform(0.35, 0.55), rng.uniform(0.3, 0.9))
        group.append(cushion.moved(rng.uniform(-0.38, 0.38) * w, -0.42, 0.44, rng.gauss(0, 0.4)))
    if rng.chance(0.15):
        group.append(
            clutter.lump(rng, 0.6, 0.45, 0.2).moved(rng.uniform(-0.3, 0.3) * w, -0.55, 0.43)
        )
    front = -1.65 if is_corner else -d - rng.uniform(0.55, 0.85)
    if rng.chance(0.65):
        group += moved(
            _low_table(rng, False) if rng.chance(0.85) else [seating.ottoman(rng)], 0, front
        )
    armchair = seating.armchair(rng)
    for side in (-1, 1):
        if rng.chance(0.25):
            group += moved(_low_table(rng, True), side * (w / 2 + 0.37), -0.4)
        if rng.chance(0.22):
            turn = -side * rng.gauss(1.5, 0.25)
            group.append(armchair.moved(side * (w / 2 + 0.5), front - 0.1, 0, turn))
    if not is_corner and rng.chance(0.15):
        group.append(sofa.moved(0, 2 * front + d / 2, 0, math.pi))
    return group


def armchairs(rng: Dice) -> Group:
    """Side by side, or around a low table."""
    chair = seating.armchair(rng) if rng.chance(0.8) else _any_chair(rng, 0)
    w, d, _ = chair.size
    if rng.chance(0.4):
        group = _low_table(rng, rng.chance(0.4))
        reach = group[0].size[0] / 2 + d / 2 + rng.uniform(0.15, 0.45)
        for side in rng.sample(range(4), rng.randint(2, 4)):
            seat = chair.moved(0, reach, 0, rng.gauss(0, 0.15))
            group.append(seat.moved(yaw=side * math.pi / 2))
        return _backed(group)
    count, has_tables = rng.randint(1, 3), rng.chance(0.55)
    pitch = w + (0.8 if has_tables else rng.uniform(0.03, 0.3))
    places = spaced(count * pitch, count)
    group = [chair.moved(x, -d / 2 - 0.05, 0, rng.gauss(0, 0.1)) for x in places]
    for x in places[: max(1, count - 1)] if has_tables else ():
        group += moved(_low_table(rng, True), x + pitch / 2, -0.4)
    return group


def chairs(rng: Dice) -> Group:
    """A row, several rows, or one alone."""
    chair, count, untidy = _any_chair(rng, 0.35), rng.choice((1, 1, 2, 3, 5)), rng.random() ** 2
    pitch = chair.size[0] + rng.uniform(0.02, 0.2)
    return [
        chair.moved(x, -0.36 - row - abs(rng.gauss(0, 0.1 * untidy)), 0, rng.gauss(0, 0.5 * untidy))
        for row in range(rng.choice((1, 1, 1, 3)) if count > 2 else 1)
        for x in spaced(count * pitch, count)
    ]


def bedside(rng: Dice) -> Group:
    bed, top = seating.bed(rng)
    (w, d, _), group = bed.size, [bed]
    if top is not None:
        for x in spaced(w, 1 + (w > 1.25)) * rng.choice((1, 1, 2)):
            pillow = clutter.pillow(rng, rng.uniform(0.5, 0.72), rng.uniform(0.5, 1.5))
            group.append(pillow.moved(x, d / 2 - rng.uniform(0.2, 0.4), top, rng.gauss(0, 0.15)))
        group += strewn(rng, bed, rng.choice((0, 0, 2, 4)), top)
    if w < 1.3 and rng.chance(0.6):
        return _backed(moved(group, yaw=rng.sign() * math.pi / 2))
    a, b, h = rng.within((0.4, 0.62), (0.36, 0.5), (0.5, 0.72))
    stand, group = casework.drawers(rng, (a, b, h), "", rng.board()), _backed(group)
    for side in rng.sample((-1, 1), rng.randint(0, 2)):
        placed = stand.backed(side * (w / 2 + a / 2 + 0.06))
        group += [placed, *strewn(rng, placed, 8)]
        if rng.chance(0.5):
            group.append(clutter.lamp(rng, rng.uniform(0.4, 0.7)).moved(placed.x, placed.y, h))
    return group


def _row(rng: Dice, piece: Piece, count: int, z: float = 0) -> Group:
    row = [piece.backed(x, z) for x in spaced(count * (piece.size[0] + 0.015), count)]
    return row + [thing for own in row for thing in strewn(rng, own, rng.choice((0, 4, 8)))]


def cabinets(rng: Dice) -> Group:
    kind = rng.pick({"filing": 2.5, "low": 4, "tall": 3.3, "built in": 1.5, "hung": 1})
    if kind == "filing":
        w, d = rng.within((0.38, 0.48) if rng.chance(0.6) else (0.75, 1.05), (0.45, 0.68))
        size = w, d, rng.choice((0.7, 0.72, 1.02, 1.33))
        colour = rng.metal() if rng.chance(0.6) else rng.white()
        return _row(rng, casework.drawers(rng, size, "cabinet", colour), rng.choice((1, 1, 2, 3)))
    ranges = {
        "low": ((0.5, 2.2), (0.38, 0.62), (0.65, 1.1)),
        "tall": ((0.55, 1.9), (0.38, 0.65), (1.5, 2.3)),
        "built in": ((1.5, 3.2), (0.35, 0.7), (1.9, 2.35)),
        "hung": ((0.6, 2.4), (0.3, 0.4), (0.45, 0.85)),
    }
    w, d, h = rng.within(*ranges[kind])
    group = _row(rng, casework.cabinet(rng, (w, d, h)), 1, 1.4 if kind == "hung" else 0)
    if kind == "built in" and rng.chance(0.4):  # with a niche to work in
        colour = rng.board()
        group = _row(rng, casework.cabinet(rng, (w, d, 0.85), colour=colour), 1)
        group.append(casework.cabinet(rng, (w, 0.35, h - 1.4), colour=colour).backed(0, 1.4))
    if kind == "tall" and w < 1 and rng.chance(0.2):  # across a corner, or askew
        return _backed(moved(group, yaw=rng.sign() * math.pi / 4))
    if kind == "low" and rng.chance(0.3):
        group.append(clutter.machine(rng).backed(0, h, 0.05))
    return group


def bookshelves(rng: Dice) -> Group:
    piece = casework.bookshelf(rng)
    return _row(rng, piece, rng.choice((1, 1, 2, 3)) if piece.size[0] < 1.3 else 1)


def shelving(rng: Dice) -> Group:
    w, d, h = rng.within((0.5, 1.5), (0.25, 0.55), (0.6, 2.0))
    if rng.chance(0.35):
        plank = assembled("", (w, 0.25, 0.03), [box((0, 0, 0), (w, 0.25, 0.03), rng.board())])
        return _row(rng, plank, 1, rng.uniform(1.2, 1.8))
    return _row(rng, casework.shelves(rng, (w, d, h), has_books=False), 1)


def dresser(rng: Dice) -> Group:
    w, d, h = rng.within((0.7, 1.5), (0.42, 0.56), (0.7, 1.25))
    return _row(rng, casework.drawers(rng, (w, d, h), "", rng.wood()), 1)


def television(rng: Dice) -> Group:
    w, d, h = rng.within((0.9, 1.7), (0.38, 0.52), (0.42, 0.8))
    if rng.chance(0.4):
        hung = clutter.screen(rng, w, 0).backed(0, rng.uniform(1, 1.4))
        return [hung, *(_row(rng, casework.cabinet(rng, (w, d, h)), 1) if rng.chance(0.3) else ())]
    stand = casework.cabinet(rng, (w, d, h), rng.choice(("cabinet", "garbagebin")))
    if rng.chance(0.4):
        stand = casework.shelves(rng, (w, d, h), has_books=False)._replace(label="garbagebin")
    return [stand.backed(), clutter.screen(rng, w * 0.75, 0.08).backed(0, h, 0.1)]


def side_table(rng: Dice) -> Group:
    if rng.chance(0.35):
        return _backed(_low_table(rng, rng.chance(0.7)))
    w, d, h = rng.within((0.7, 1.9), (0.45, 0.8), (0.7, 0.9))
    group = _row(rng, casework.table(rng, (w, d, h)), 1)
    return [*group, clutter.machine(rng).backed(0, h, 0.05)] if rng.chance(0.3) else group


def bins(rng: Dice) -> Group:
    group, x = [], 0.0
    for _ in range(rng.choice((1, 1, 1, 2, 2, 3))):
        piece = clutter.trash_bin(rng).moved(yaw=rng.choice((0, 1.57)) + rng.gauss(0, 0.12))
        w = 2 * piece.bounds[3] + rng.uniform(0.02, 0.15)
        group.append(piece.moved(x + w / 2, -piece.bounds[4] - rng.uniform(0.01, 0.1)))
        x += w
    return group


def laundry(rng: Dice) -> Group:
    return _row(rng, casework.washer(rng), rng.randint(1, 3))


def other_furniture(rng: Dice) -> Group:
    if rng.chance(0.3):  # a long bench or a boxed-in heater
        size = rng.uniform(1.5, 4), rng.uniform(0.25, 0.7), rng.uniform(0.35, 1.05)
        return _row(rng, assembled("garbagebin", size, [box((0, 0, 0), size, rng.board())]), 1)
    mesh = rng.mesh("other furniture", "garbagebin", rng.board(), share=0.3)
    return [(mesh or seating.ottoman(rng)).backed()]


def pictures(rng: Dice) -> Group:
    count, z = rng.choice((1, 1, 1, 2, 3)), rng.uniform(1.35, 1.7)
    hung = [clutter.picture(rng) for _ in range(count)]
    pitch = max(piece.size[0] for piece in hung) + rng.uniform(0.08, 0.4)
    places = zip(hung, spaced(count * pitch, count), strict=True)
    return [piece.backed(x, z - piece.size[2] / 2) for piece, x in places]


def board(rng: Dice) -> Group:
    return [clutter.panel(rng, rng.pick({"whiteboard": 3, "noticeboard": 2})).backed(0, 0.9)]


def alone(
    build: Callable[[Dice], Piece], heights: tuple[float, float] = (0, 0)
) -> Callable[[Dice], Group]:
    return lambda rng: [build(rng).backed(0, rng.uniform(*heights))]
