"""Doors and windows, with their curtains and radiators. The wall's face is at y = 0."""

import math

from detdata.rooms.furniture import Part
from detdata.simulator.clutter import lump, small_thing
from detdata.simulator.pieces import (
    Colour,
    Dice,
    Group,
    Piece,
    assembled,
    box,
    cushion,
    hole,
    rod,
    sheet,
    spaced,
)


def _surround(w: float, h: float, y: float, d: float, wide: float, colour: Colour) -> list[Part]:
    """Two posts and a lintel around an opening."""
    posts = [box((s * (w + wide) / 2, y, 0), (wide, d, h), colour) for s in (-1, 1)]
    return [*posts, box((0, y, h), (w + 2 * wide, d, wide), colour)]


def leaf(rng: Dice, w: float, h: float, colour: Colour) -> list[Part]:
    parts, side = [box((0, 0, 0.01), (w, 0.045, h), colour)], rng.sign()
    if rng.chance(0.65):  # a scan often loses the handle
        parts.append(box((side * (w / 2 - 0.1), 0, 0.98), (0.1, 0.14, 0.05), rng.metal()))
    style = rng.pick(
        {"flat": 6, "panelled": 2.5, "glazed": 1, "glass": 0.5, "push bar": 0.7, "notice": 1}
    )
    if style == "panelled":
        shade = rng.tinted(colour, rng.uniform(0.82, 0.98), 0)
        for x in spaced(w - 0.1, 2):
            parts += [box((x, 0, z * h), (w * 0.3, 0.06, 0.36 * h), shade) for z in (0.1, 0.55)]
    elif style == "glazed":
        parts.append(hole((side * w / 8, 0, 1.1), (w * rng.uniform(0.15, 0.55), 0.06, 0.7)))
    elif style == "glass":
        low = rng.choice((0.25, 0.45 * h))
        parts.append(hole((0, 0, low), (w - 0.24, 0.06, h - low - 0.14)))
    elif style == "push bar":
        parts.append(box((0, 0, 0.95), (w * 0.85, 0.18, 0.07), rng.metal()))
        parts.append(box((0, 0, 0.02), (w * 0.95, 0.055, 0.25), rng.metal()))
    elif style == "notice":
        parts.append(box((0, 0, 1.35), (0.25, 0.06, 0.3), rng.white()))
    return parts


def door(rng: Dice, wall: Colour, floor: Colour, may_open: bool) -> Group:
    """As in ScanNet, a frame is sometimes a door by itself."""
    w, h, thick, wide = rng.within((0.6, 1.0), (1.9, 2.15), (0.08, 0.24), (0.02, 0.1))
    state = rng.pick({"shut": 5.5, "double": 0.8, "open": 3 * may_open, "bare": 0.9 * may_open})
    w *= 1.8 if state == "double" else 1
    colour = rng.pick({rng.wood: 5, rng.white: 3.5, rng.paint: 1.5, rng.dark: 0.4})()
    trim = rng.choice((colour, colour, rng.white(), rng.metal(), wall))
    proud = rng.uniform(0, 0.035)
    frame = [
        hole((0, 0, 0.005), (w, 0.1, h)),
        *_surround(w, h, thick / 2 - proud, thick, wide, trim),
    ]
    size = w + 2 * wide, 0.08, h + wide
    group = [assembled("", (w, 0.7, 0.7), []).backed()]  # keeps the way clear

    if state in ("shut", "double"):
        depth = rng.choice((0.01, 0.022, 0.04, thick - 0.03))
        leaves = [(0.0, w)] if state == "shut" else [(-w / 4, w / 2 - 0.01), (w / 4, w / 2 - 0.01)]
        parts = [
            [row[0], row[1] + x, row[2] + depth, *row[3:]]
            for x, width in leaves
            for row in leaf(rng, width, h, colour)
        ]
        if rng.chance(0.1):
            group.append(lump(rng, 0.4, 0.15, 0.8).backed(z=1.0))
        if rng.chance(0.12):  # a pane beside it
            pane = rng.uniform(0.3, 0.7)
            group.append(
                _window(rng, pane, h - 0.3, wall).moved(rng.sign() * (w + pane + 0.3) / 2, 0, 0.3)
            )
        return [*group, assembled("door", size, frame + parts)]

    beyond = rng.uniform(1, 2.2)
    outside = [
        box((0, beyond / 2, -0.02), (w + 1.2, beyond, 0.02), rng.choice((floor, rng.fabric()))),
        sheet((0, beyond, 0), (w + 1.6, 0, 2.4 * rng.chance(0.5)), wall),
    ]
    label = "door" if state == "bare" or rng.chance(0.6) else ""
    group += [assembled(label, size, frame), assembled("", (0, 0, 0), outside)]
    if state == "open":
        side, inward = rng.sign(), rng.chance(0.7)
        swing = rng.choice((rng.uniform(0.2, 1.4), rng.gauss(1.57, 0.1), rng.gauss(1.57, 0.1)))
        swing = rng.uniform(2.6, 3.0) if inward and rng.chance(0.12) else swing
        hinged = assembled("door", (w, 0.05, h), leaf(rng, w, h, colour)).moved(-side * w / 2)
        turn = side * swing * (1 if inward else -1)
        group.append(hinged.moved(side * w / 2, -0.03 if inward else thick, 0, turn))
    return group


def closet(rng: Dice) -> Group:
    """Two sliding doors, one of which may stand open on hanging clothes."""
    w, h, colour = rng.uniform(1.1, 2.2), rng.uniform(1.95, 2.2), rng.board()
    is_open, side = rng.chance(0.4), rng.sign()
    parts = [hole((0, 0, 0.005), (w, 0.1, h)), *_surround(w, h, 0.04, 0.12, 0.05, colour)]
    parts.append(box((side * w / 4, 0.02, 0), (w / 2, 0.03, h), colour))
    group = [assembled("", (w, 0.6, 0.7), []).backed()]
    if not is_open:
        parts.append(box((-side * w / 4, 0.06, 0), (w / 2, 0.03, h), colour))
        return [*group, assembled("door", (w, 0.08, h), parts)]
    inside = [
        sheet((0, 0.65, 0), (w, 0, h), rng.white()),
        box((0, 0.33, 0), (w, 0.65, 0.01), colour),
    ]
    for x in spaced(w, int(w / 0.12)):
        long = rng.uniform(0.6, 1.2)
        inside.append(cushion((x, 0.35, 1.65 - long), (0.1, 0.45, long), rng.fabric()))
    return [*group, assembled("door", (w, 0.08, h), parts), assembled("", (0, 0, 0), inside)]


def niche(rng: Dice) -> Group:
    """A recess in a wall, which is no window."""
    w, d, h, z = rng.within((0.4, 1.6), (0.08, 0.45), (0.3, 1.1), (0.3, 1.2))
    colour = rng.white() if rng.chance(0.6) else rng.board()
    parts = [hole((0, 0, 0), (w, 0.1, h)), sheet((0, d, 0), (w, 0, h), colour)]
    parts += [*_surround(w, h, d / 2, d, 0.01, colour), box((0, d / 2, 0), (w, d, 0.01), colour)]
    things = [small_thing(rng).moved(x, d / 2, z) for x in spaced(w, rng.randint(0, 3))]
    return [assembled("", (w, 0.08, h), parts).moved(z=z), *things]


def curtain(rng: Dice, w: float, h: float, label: str, colour: Colour) -> Piece:
    """A zigzag of folds. A scan smooths them, and then their shadows say more than their depth."""
    pitch, deep, shadow = rng.within((0.05, 0.2), (0.02, 0.22), (0, 0.22))
    parts, x, y, side = [], -w / 2, 0.0, 1
    while x < w / 2:
        dx, dy = pitch * rng.uniform(0.6, 1.4), side * deep * rng.uniform(0.2, 0.6) - y
        size = math.hypot(dx, dy) + 0.01, 0.01, h
        shade = rng.tinted(colour, 1 + side * shadow * rng.random(), 0)
        parts.append(box((x + dx / 2, y + dy / 2, 0), size, shade, 0, math.atan2(dy, dx)))
        x, y, side = x + dx, y + dy, -side
    if label == "curtain" and rng.chance(0.2):  # a valance
        parts.append(box((0, -0.03, h - 0.25), (w, deep + 0.06, 0.25), colour))
    look = {"rumple": rng.uniform(0.003, 0.015), "pattern": rng.choice((0.05, 0.1, 0.3))}
    return assembled(label, (w, deep, h), parts)._replace(**look)  # type: ignore[arg-type]


def radiator(rng: Dice, w: float, h: float) -> Piece:
    d, colour = rng.uniform(0.1, 0.28), rng.white() if rng.chance(0.75) else rng.metal()
    if mesh := rng.mesh("radiator", "garbagebin", colour, (w, d, h), share=0.25):
        return mesh
    parts = [box((0, 0, 0.08), (w, d, h - 0.08), colour)]
    if w < 1.4 and rng.chance(0.4):
        parts = [rod((x, 0, 0.05), (0.06, d, h - 0.05), colour) for x in spaced(w, int(w / 0.07))]
    return assembled("garbagebin", (w, d, h), parts)


def _window(rng: Dice, w: float, h: float, wall: Colour) -> Piece:
    """Glass seldom gives an echo, so it is mostly its frame, its reveal and any blind."""
    deep, bar = rng.within((0.03, 0.36), (0.03, 0.08))
    colour = rng.pick({rng.white: 6, rng.metal: 2.5, rng.wood: 1.5})()
    reveal, proud = rng.choice((wall, colour)), rng.choice((0, 0.02))
    ledge = rng.uniform(0, 0.08)
    parts = [
        hole((0, 0, 0), (w, 0.1, h)),
        *_surround(w, h, deep / 2 - proud, deep, 0.06 if proud else 0.01, reveal),
        box((0, (deep - ledge) / 2, -0.03), (w + 0.08, deep + ledge, 0.03), reveal),
        *_surround(w - 2 * bar, h - bar, deep, 0.05, bar, colour),
        box((0, deep, 0), (w, 0.05, bar), colour),
    ]
    panes = max(1, round(w / rng.uniform(0.5, 1.3)))
    parts += [
        box((w * (i / panes - 0.5), deep, 0), (bar, 0.05, h), colour) for i in range(1, panes)
    ]
    if rng.chance(0.5):
        parts.append(box((0, deep, h * rng.uniform(0.3, 0.7)), (w, 0.05, bar), colour))
    filling = rng.pick({"nothing": 3.5, "glass": 2, "frosted": 1.3, "blind": 3, "louvres": 0.7})
    if filling == "glass":
        glass = rng.tinted((0.9, 0.95, 1), rng.choice((0.1, 0.5, 1.1, 1.3)))
        for _ in range(rng.randint(1, 4)):
            a, b = rng.within((0.2 * w, w), (0.2 * h, h))
            x, z = rng.within(((a - w) / 2, (w - a) / 2), (0, h - b))
            parts.append(sheet((x, deep + 0.02, z), (a, 0, b), glass))
    elif filling == "frosted":
        daylight = rng.tinted((0.9, 0.97, 1), rng.uniform(0.7, 1.6))
        parts.append(sheet((0, deep + 0.01, 0), (w, 0, h), daylight))
    elif filling == "louvres":
        shade, turn = rng.tinted(rng.white(), rng.uniform(0.7, 1.3)), rng.uniform(0, 0.8)
        places = spaced(w, int(w / 0.1))
        parts += [sheet((x, 0.03, 0), (0.1, 0, h), shade, 0, turn) for x in places]
    elif filling == "blind":
        drop, y = min(h, h * rng.uniform(0.25, 1.5)), deep * rng.uniform(0.1, 0.8)
        shade, slats = rng.tinted(rng.white(), rng.uniform(0.6, 1.5)), int(drop / 0.07) + 1
        lean = rng.choice((0, 0.3, 0.6))
        for z in spaced(drop, slats):
            parts.append(sheet((0, y, h - drop / 2 + z - 0.035), (w, 0, 0.07), shade, lean))
    piece = assembled("window", (w + 0.1, 0.08, h), parts)
    return piece._replace(
        gaps=rng.choice((0, 0.1, 0.25)), rumple=rng.uniform(0, 0.01), pattern=0.12
    )


def window(rng: Dice, wall: Colour, ceiling: float, curtained: float) -> Group:
    """One window or a row of them. `curtained` is the chance of curtains."""
    w = rng.choice((0.65, 0.9, 1.0, 1.3, 1.5, 1.8, 2.0, 2.6, 3.6, 5)) * rng.uniform(0.85, 1.2)
    sill = rng.uniform(0.6, 1.15) if rng.chance(0.8) else rng.uniform(0.1, 1.7)
    h = min(rng.uniform(0.5 if sill > 1 else 0.9, 1.8), ceiling - sill - 0.12)
    count, pier = rng.choice((1, 1, 2, 3)) if w < 1.6 else 1, rng.uniform(0.2, 0.8)
    piece, whole = _window(rng, w, h, wall), count * (w + pier) - pier
    group = [piece.moved(x, 0, sill) for x in spaced(count * (w + pier), count)]
    if rng.chance(0.2):
        group.append(small_thing(rng).moved(group[0].x + rng.uniform(-w, w) / 3, 0.03, sill))
    if rng.chance(curtained):
        low, top = (
            rng.choice((0.04, max(0.04, sill - 0.2))),
            min(ceiling, sill + h + rng.uniform(0.05, 0.4)),
        )
        colour = rng.white() if rng.chance(0.35) else rng.fabric()
        span, gap = whole + rng.choice((0.2, 0.4, 0.6, 1.2)), rng.uniform(0.04, 0.16)
        if rng.chance(0.6):
            group = [p._replace(label="") for p in group]
            group.append(curtain(rng, span, top - low, "curtain", colour).backed(0, low, gap))
        else:
            for side in rng.sample((-1, 1), rng.choice((1, 2, 2))):
                wide = span * rng.uniform(0.18, 0.42)
                drape = curtain(rng, wide, top - low, "curtain", colour)
                group.append(drape.backed(side * (span - wide) / 2, low, gap))
        if low > 0.5 and rng.chance(0.4):
            group.append(
                radiator(rng, rng.uniform(0.8, 1.2), min(0.8, low - 0.05)).backed(gap=0.02)
            )
    elif sill > 0.55 and rng.chance(0.35):
        heater = radiator(
            rng, whole * rng.uniform(0.6, 1.1), rng.uniform(0.35, min(1, sill - 0.08))
        )
        group.append(heater.backed(gap=0.02))
    return group
