"""Chairs, sofas and beds."""

import math
from itertools import product

from detdata.rooms import furniture as simple
from detdata.rooms.furniture import Part
from detdata.simulator.pieces import (
    Colour,
    Dice,
    Piece,
    assembled,
    blob,
    box,
    cushion,
    rod,
    spaced,
)


def legs(rng: Dice, w: float, d: float, h: float, colour: Colour, side: float = 0) -> list[Part]:
    side, shape = side or rng.uniform(0.02, 0.055), rng.choice((box, rod))
    corners = product((side - w, w - side), (side - d, d - side))
    return [shape((x / 2, y / 2, 0), (side, side, h), colour) for x, y in corners]


def star_base(rng: Dice, reach: float, h: float, colour: Colour, spokes: int = 5) -> list[Part]:
    parts, first = [rod((0, 0, 0.05), (0.06, 0.06, h - 0.05), colour)], rng.uniform(0, math.tau)
    for spoke in range(spokes):
        turn = first + spoke * math.tau / spokes
        base = reach / 2 * math.cos(turn), reach / 2 * math.sin(turn), 0.03
        parts.append(box(base, (reach, 0.045, 0.06), colour, 0, turn))
    return parts


def _back(rng: Dice, w: float, y: float, low: float, top: float, colour: Colour) -> list[Part]:
    """A backrest: flat, rounded, or wrapped around the sitter."""
    thick, lean, h = rng.uniform(0.025, 0.09), rng.uniform(0.02, 0.25), top - low
    if rng.chance(0.55):
        return [rng.choice((cushion, blob))((0, y, low), (w, thick, h), colour, lean)]
    wrap = rng.uniform(0.2, 0.6)
    wings = [
        cushion(
            (s * w * 0.34, y - w * wrap / 6, low), (w * 0.38, thick, h), colour, lean, -s * wrap
        )
        for s in (-1, 1)
    ]
    return [cushion((0, y, low), (w * 0.45, thick, h), colour, lean), *wings]


def _arms(rng: Dice, w: float, d: float, seat: float, colour: Colour) -> list[Part]:
    rise, wide, long = rng.within((0.17, 0.26), (0.04, 0.08), (0.55 * d, 0.95 * d))
    posts = rng.choice(([0.0], [-long / 2.2], [-long / 2.2, long / 2.2]))
    parts = [cushion((x, 0, seat + rise), (wide, long, 0.04), colour) for x in (-w / 2, w / 2)]
    return parts + [
        box((x, y, seat - 0.03), (0.03, 0.04, rise + 0.03), colour)
        for x, y in product((-w / 2, w / 2), posts)
    ]


def office_chair(rng: Dice) -> Piece:
    w, d, seat, h = rng.within((0.44, 0.56), (0.44, 0.54), (0.36, 0.5), (0.74, 1.1))
    cover, frame = rng.dark() if rng.chance(0.5) else rng.fabric(), rng.dark()
    parts = [
        *star_base(rng, rng.uniform(0.27, 0.35), seat, frame),
        rng.choice((cushion, blob))((0, 0, seat), (w, d, rng.uniform(0.06, 0.11)), cover),
        box((0, d / 2 + 0.02, seat), (0.08, 0.04, 0.3), frame),
        *_back(rng, w * rng.uniform(0.85, 1.02), d / 2, seat + rng.uniform(0.05, 0.2), h, cover),
    ]
    if rng.chance(0.7):
        parts += _arms(rng, w + 0.08, d * 0.7, seat + 0.03, frame)
    return assembled("chair", (w + 0.12, d + 0.14, h), parts)


def chair(rng: Dice) -> Piece:
    w, d, seat, h = rng.within((0.4, 0.58), (0.4, 0.56), (0.37, 0.46), (0.7, 0.96))
    frame = rng.wood() if rng.chance(0.5) else rng.metal()
    cover = frame if rng.chance(0.3) else rng.fabric()
    if mesh := rng.mesh("chair", "chair", cover, (w + 0.04, d + 0.08, h), share=0.4):
        return mesh
    if rng.chance(0.05):
        return rng.simple(simple.chair, "chair")
    parts = legs(rng, w, d, seat, frame)
    parts.append(rng.choice((cushion, blob))((0, 0, seat), (w, d, rng.uniform(0.03, 0.1)), cover))
    parts += [box((s * w * 0.46, d / 2, seat), (0.035, 0.035, h - seat), frame) for s in (-1, 1)]
    style = rng.pick({"panel": 7, "rails": 1.5, "slats": 1.5})
    if style == "panel":
        parts += _back(rng, w, d / 2, seat + rng.choice((0.03, 0.12, 0.2)), h, cover)
    elif style == "rails":
        parts += [box((0, d / 2, h - z), (w, 0.025, 0.075), frame) for z in (0.075, 0.21, 0.34)]
    else:
        parts.append(box((0, d / 2, h - 0.08), (w, 0.03, 0.08), frame))
        parts += [box((x, d / 2, seat), (0.04, 0.02, h - seat), frame) for x in spaced(w * 0.8, 3)]
    if rng.chance(0.15):  # runners
        parts += [box((s * w / 2, 0, 0), (0.04, d + 0.1, 0.04), frame) for s in (-1, 1)]
    if rng.chance(0.35):
        parts += _arms(rng, w + 0.03, d, seat, frame)
    if rng.chance(0.05):  # a tablet to write on
        parts.append(box((0.12, -d / 2, seat + 0.26), (0.4, 0.32, 0.025), rng.board()))
    elif rng.chance(0.03):  # a stack
        parts += [[*row[:3], row[3] + z, *row[4:]] for z in (0.1, 0.2, 0.3) for row in parts]
    return assembled("chair", (w + 0.04, d + 0.08, h), parts)


def _upholstered(rng: Dice, w: float, d: float, h: float, cover: Colour) -> list[Part]:
    seat, back, arm, lift = rng.within((0.38, 0.5), (0.1, 0.28), (0.07, 0.26), (0.0, 0.16))
    arm = min(arm, w / 5) if rng.chance(0.87) else 0
    frame = cover if rng.chance(0.75) else rng.wood()
    parts = [
        *legs(rng, w - 0.06, d - 0.06, lift + 0.02, rng.wood(), 0.05),
        cushion((0, 0, lift), (w - 0.02, d - 0.04, seat - lift - 0.1), cover),
        cushion((0, (d - back) / 2, lift), (w, back, h - lift - rng.uniform(0, 0.1)), cover),
    ]
    count, soft = max(1, round(w / rng.uniform(0.65, 1))), rng.choice((cushion, cushion, blob))
    pitch, lean, loose = (w - 2 * arm) / count, rng.uniform(0.1, 0.35), rng.chance(0.65)
    for x in spaced(w - 2 * arm, count):
        parts.append(soft((x, -back / 2, seat - 0.15), (pitch + 0.02, d - back, 0.16), cover))
        if loose:
            parts.append(soft((x, d / 2 - back - 0.03, seat), (pitch, 0.2, h - seat), cover, lean))
    top = min(h, seat + rng.uniform(0.1, 0.3))
    for x in ((arm - w) / 2, (w - arm) / 2) if arm else ():
        parts.append(cushion((x, 0, lift), (arm, d, top - lift), frame))
    return parts


def _tub(rng: Dice, w: float, d: float, h: float, cover: Colour) -> list[Part]:
    """A round seat, whose back runs on into its arms."""
    lift, drop = rng.within((0.02, 0.25), (0, 0.1))
    parts = [
        *legs(rng, 0.7 * w, 0.7 * d, lift, rng.metal()),
        rod((0, 0, lift), (w, d, 0.44 - lift), cover),
    ]
    for turn in spaced(4.0, 7):
        base = -(w / 2 - 0.05) * math.sin(turn), (d / 2 - 0.05) * math.cos(turn), 0.3
        parts.append(cushion(base, (0.36 * w, 0.11, h - 0.3 - drop * abs(turn)), cover, 0, turn))
    return parts


def armchair(rng: Dice) -> Piece:
    w, d, h = rng.within((0.62, 1.0), (0.62, 0.95), (0.68, 1.0))
    cover = rng.fabric()
    mesh = rng.mesh("armchair", "chair", cover, (w, d, h), share=0.35)
    build = _tub if rng.chance(0.15) else _upholstered
    piece = mesh or assembled("chair", (w, d, h), build(rng, w, d, h, cover))
    return piece._replace(rumple=rng.uniform(0, 0.008))


def sofa(rng: Dice) -> Piece:
    w, d, h = rng.within((1.25, 2.45), (0.72, 1.02), (0.7, 0.98))
    w *= 1.5 if rng.chance(0.08) else 1
    cover, rumple = rng.fabric(), rng.uniform(0, 0.02)
    mesh = rng.mesh("sofa", "sofa", cover, (w, d, h), share=0.35)
    piece = mesh or assembled("sofa", (w, d, h), _upholstered(rng, w, d, h, cover))
    return piece._replace(rumple=rumple)


def corner_sofa(rng: Dice) -> Piece:
    w, d, h, long = rng.within((2.1, 3.1), (0.8, 1.0), (0.72, 0.95), (1.5, 2.6))
    cover, side = rng.fabric(), rng.sign()
    if mesh := rng.mesh("corner sofa", "sofa", cover, (w, long, h), share=0.25):
        return mesh
    parts = _upholstered(rng, w, d, h, cover)
    for row in parts:
        row[2] += (long - d) / 2
    parts.append(
        cushion((side * (w - d) / 2, -d / 2 + 0.1, 0.04), (d, long - d + 0.2, 0.42), cover)
    )
    if rng.chance(0.7):
        parts.append(cushion((side * (w - 0.3) / 2, 0, 0.04), (0.3, long, h - 0.04), cover))
    return assembled("sofa", (w, long, h), parts)._replace(rumple=rng.uniform(0, 0.014))


def ottoman(rng: Dice) -> Piece:
    """Or a bench."""
    w, d, h = rng.within((0.4, 0.9), (0.38, 0.7), (0.35, 0.48))
    cover = rng.fabric()
    if mesh := rng.mesh("seat", "garbagebin", cover, share=0.2):
        return mesh
    if rng.chance(0.35):
        w, d = rng.within((1.0, 1.9), (0.32, 0.5))
        parts = [*legs(rng, w, d, h, rng.board()), cushion((0, 0, h - 0.07), (w, d, 0.07), cover)]
    else:
        parts = [rng.choice((cushion, cushion, rod))((0, 0, 0.03), (w, d, h), cover)]
    return assembled("garbagebin", (w, d, h), parts)


def stool(rng: Dice) -> Piece:
    w, h = rng.within((0.3, 0.42), (0.45, 0.78))
    colour = rng.board()
    top = rng.choice((rod, cushion))((0, 0, h - 0.05), (w, w, 0.05), colour)
    mesh = rng.mesh("stool", "", colour, share=0.5)
    return mesh or assembled("", (w, w, h), [*legs(rng, w * 0.9, w * 0.9, h, colour), top])


def bed(rng: Dice) -> tuple[Piece, float | None]:
    """Also the height of its mattress, where that is known."""
    w = rng.choice((0.98, 1.0, 1.4, 1.5, 1.6, 1.9)) * rng.uniform(0.94, 1.08)
    d, top, head, lift = rng.within((1.95, 2.25), (0.42, 0.8), (0.15, 0.7), (0.0, 0.3))
    frame, cover = rng.board(), rng.white() if rng.chance(0.4) else rng.fabric()
    look = {"rumple": rng.uniform(0.004, 0.03), "pattern": rng.choice((0.05, 0.1, 0.3))}
    if mesh := rng.mesh("bed", "bed", cover, share=0.25):
        return mesh._replace(**look), None  # type: ignore[arg-type]
    if w < 1.2 and rng.chance(0.35):  # raised, as in a dormitory
        top, lift = top + 0.3, top - 0.05
    hang, long = rng.within((0.15, top - 0.05), (0.6 * d, d - 0.05))
    parts = [
        *legs(rng, w, d, lift + 0.05, frame, 0.06),
        box((0, 0, lift), (w - 0.04, d - 0.04, max(0.05, top - lift - 0.22)), frame),
        cushion((0, 0, top - 0.25), (w - 0.02, d - 0.08, 0.24), rng.white()),
        cushion((0, (long - d) / 2, top - hang), (w + 0.05, long, hang + 0.03), cover),
    ]
    for _ in range(rng.choice((0, 0, 1, 3))):  # heaped bedding
        x, y, a, b = rng.within((-w / 5, w / 5), (-d / 4, d / 5), (0.4, 0.7 * w), (0.4, 1.0))
        parts.append(blob((x, y, top - 0.08), (a, b, rng.uniform(0.15, 0.3)), cover, 0, x * 4))
    if rng.chance(0.7):
        parts.append(box((0, d / 2, 0.1), (w + 0.04, 0.06, top + head - 0.1), frame))
    if rng.chance(0.25):
        parts.append(box((0, -d / 2, 0.1), (w + 0.04, 0.05, top + head / 3 - 0.1), frame))
    if w < 1.2 and rng.chance(0.15):  # a second bunk
        head = 1.75 - top
        parts += [*legs(rng, w, d, 1.75, frame, 0.07), cushion((0, 0, 1.4), (w, d, 0.25), cover)]
    return assembled("bed", (w + 0.06, d + 0.06, top + head), parts)._replace(**look), top  # type: ignore[arg-type]
