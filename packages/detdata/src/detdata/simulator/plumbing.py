"""Kitchens and bathrooms. Each function gives a group against a wall."""

import math

from detdata.rooms import furniture as simple
from detdata.rooms.furniture import Part
from detdata.simulator import casework, clutter, seating
from detdata.simulator.openings import curtain, leaf
from detdata.simulator.pieces import (
    Colour,
    Dice,
    Group,
    Piece,
    assembled,
    blob,
    bowl,
    box,
    cushion,
    rod,
    spaced,
)


def _tap(rng: Dice, y: float, z: float) -> list[Part]:
    rise, colour = rng.uniform(0.06, 0.22), rng.metal()
    return [
        rod((0, y, z), (0.05, 0.05, rise), colour),
        box((0, y - 0.06, z + rise), (0.035, 0.15, 0.03), colour),
    ]


def _inset_sink(rng: Dice, w: float, colour: Colour) -> Piece:
    """Its rim is at z = 0."""
    d, deep = rng.within((0.36, 0.48), (0.12, 0.22))
    basins, rim = 1 + (w > 0.68), box if w > 0.6 else rng.choice((box, rod, rod))
    parts = [rim((0, 0, -0.01), (w, d, 0.025), colour)]
    size = (w / basins - 0.06, d - 0.09, deep) if rim is box else (w * 0.8, d * 0.75, deep)
    parts += [bowl((x, -0.015, 0.015 - deep), size, colour) for x in spaced(w - 0.02, basins)]
    return assembled("sink", (w, d, 0.1), parts + _tap(rng, d / 2 - 0.02, 0))


def _worktop(rng: Dice, w: float, d: float, label: str, colour: Colour) -> Piece:
    """Its top is at z = 0.04."""
    edge, splash = rng.uniform(0.04, 0.09), rng.choice((0.02, 0.1, 0.12, 0.18))
    parts = [
        box((0, 0, 0.04 - edge), (w, d, edge), colour),
        box((0, d / 2 - 0.015, 0.04), (w, 0.03, splash), colour),
    ]
    return assembled(label, (w, d, 0.04), parts)._replace(pattern=rng.choice((0.05, 0.2)))


def kitchen_run(rng: Dice) -> Group:
    """Cabinets under a counter and above it, between a stove and a refrigerator."""
    wood, top = rng.board(), rng.fabric() if rng.chance(0.6) else rng.white()
    d, h, low, high = rng.within((0.56, 0.66), (0.82, 0.9), (1.32, 1.52), (0.6, 1.0))
    stretches = ["sink" if rng.chance(0.7) else "counter"]
    stretches += rng.choice(([], [], ["stove"], ["stove", "counter"]))
    stretches += ["refrigerator"] * rng.chance(0.45)
    group, x, has_upper, side = [], 0.0, rng.chance(0.75), rng.sign()
    for index, kind in enumerate(stretches):
        fridge = casework.refrigerator(rng) if kind == "refrigerator" else None
        w = rng.uniform(1.1, 2.9) if index == 0 else rng.uniform(0.4, 1.2)
        w = fridge.size[0] + 0.06 if fridge else rng.uniform(0.6, 0.78) if kind == "stove" else w
        at, x = side * (x + w / 2), x + w
        if fridge or kind == "stove":
            group.append((fridge or casework.stove(rng, w)).backed(at, gap=0.04))
            if not fridge and rng.chance(0.7):
                group.append(clutter.machine(rng).backed(at, 1.5))
            if has_upper and rng.chance(0.6):
                size = w, rng.choice((0.34, d)) if fridge else 0.34, rng.uniform(0.3, 0.5)
                group.append(casework.cabinet(rng, size, colour=wood).backed(at, 1.88))
            continue
        counter = _worktop(rng, w, d + 0.03, "counter", top).backed(at, h)
        group += [casework.cabinet(rng, (w, d, h - 0.02), colour=wood).backed(at), counter]
        if w > 1.7 and rng.chance(0.3):  # a dishwasher
            front = [box((0, 0, 0), (0.6, 0.04, h - 0.12), rng.choice((rng.white, rng.metal))())]
            group.append(assembled("", (0.6, 0.04, 0.7), front).backed(at + w / 4, 0.1, d - 0.01))
        if kind == "sink":
            sink = _inset_sink(rng, rng.uniform(0.48, 0.85), rng.choice((rng.metal(), rng.white())))
            group.append(sink.moved(at + rng.uniform(-0.5, 0.5) * (w - 0.9), -d / 2, h + 0.04))
        elif w > 0.8 and rng.chance(0.6):
            group.append(clutter.machine(rng).backed(at, h + 0.04, 0.05))
        group += clutter.strewn(rng, counter, rng.choice((3, 8, 16)))
        if has_upper:
            group.append(casework.cabinet(rng, (w, 0.34, high), colour=wood).backed(at, low))
    return group


def island(rng: Dice) -> Group:
    """A counter on cabinets, with stools behind it."""
    w, d, h, ledge = rng.within((1.0, 2.4), (0.55, 0.8), (0.82, 1.0), (0, 0.3))
    slab = [box((0, 0, 0), (w + 0.06, d + ledge + 0.04, 0.05), rng.fabric())]
    top = assembled("counter", (w, d + ledge, 0.05), slab).moved(0, ledge / 2, h)
    stool = seating.stool(rng)
    stools = [stool.moved(x, d / 2 + 0.35) for x in spaced(w, rng.randint(0, 3))]
    below = casework.cabinet(rng, (w, d, h), colour=rng.board())
    return [below, top, *clutter.strewn(rng, top, 5), *stools]


def fridge(rng: Dice) -> Group:
    piece = casework.refrigerator(rng, is_small=rng.chance(0.4)).backed(gap=0.05)
    if piece.size[2] < 1 and rng.chance(0.5):
        return [piece, clutter.machine(rng).backed(0, piece.size[2], 0.1)]
    return [piece, *clutter.strewn(rng, piece, 4)]


def _mirror_above(rng: Dice, x: float) -> Group:
    if rng.chance(0.15):
        size = rng.uniform(0.4, 0.8), 0.14, rng.uniform(0.55, 0.75)
        return [casework.cabinet(rng, size).backed(x, 1.2)]
    return [clutter.panel(rng, "mirror").backed(x, 1.08)] if rng.chance(0.7) else []


def vanity(rng: Dice) -> Group:
    w, d, h = rng.within((0.55, 1.1) if rng.chance(0.6) else (1.1, 2.2), (0.46, 0.6), (0.76, 0.86))
    has_cabinet, colour = w < 1.2 or rng.chance(0.55), rng.white()
    label = "counter" if not has_cabinet or (w > 1.2 and rng.chance(0.4)) else ""
    top = _worktop(rng, w + 0.03, d + 0.02, label, rng.choice((colour, rng.fabric()))).backed(0, h)
    group = [casework.cabinet(rng, (w, d, h), colour=rng.board()).backed()] if has_cabinet else []
    sink = _inset_sink(rng, rng.uniform(0.42, 0.56), colour)
    group += [top, *(sink.moved(x, -d / 2, h + 0.04) for x in spaced(w, max(1, int(w / 0.8))))]
    return [*group, *clutter.strewn(rng, top, rng.choice((2, 10))), *_mirror_above(rng, 0)]


def basins(rng: Dice) -> Group:
    """On the wall or on pedestals."""
    w, d, h, top = rng.within((0.45, 0.65), (0.4, 0.52), (0.15, 0.25), (0.78, 0.9))
    colour, stem = rng.white(), rng.choice((0.15, 0.3, 0.35, top - h))
    parts = [
        rng.choice((cushion, blob))((0, 0, 0), (w, d, h), colour),
        cushion((0, 0, h - 0.06), (w, d, 0.06), colour),
        box((0, d / 2 - 0.03, h - 0.05), (w, 0.06, rng.uniform(0.06, 0.16)), colour),
        rod((0, 0.08, -stem), (0.18, 0.18, stem) if stem > 0.4 else (0.07, 0.09, stem), colour),
        bowl((0, -0.03, h - 0.13), (w - 0.1, d - 0.16, 0.13), colour),
        *_tap(rng, d / 2 - 0.08, h),
    ]
    sink = assembled("sink", (w, d, h), parts).backed(0, top - h)
    if mesh := rng.mesh("basin", "sink", colour, share=0.2):
        sink = mesh.backed(0, max(0, top + 0.08 - mesh.size[2]))
    count, pitch = rng.choice((1, 1, 1, 2, 3)), sink.size[0] + rng.uniform(0.12, 0.4)
    places = spaced(count * pitch, count)
    return [piece for x in places for piece in (sink.moved(x), *_mirror_above(rng, x))]


def _toilet(rng: Dice) -> Piece:
    w, d, seat, h = rng.within((0.36, 0.42), (0.64, 0.78), (0.38, 0.46), (0.7, 0.85))
    colour = rng.white()
    if mesh := rng.mesh("toilet", "toilet", colour, (w + 0.04, d, h), share=0.2):
        return mesh
    if rng.chance(0.05):
        return rng.simple(simple.toilet, "toilet")
    long, y, has_tank = d - 0.22, -0.11, rng.chance(0.7)
    parts = [
        blob((0, 0, 0 if has_tank else 0.1), (w * 0.6, d * 0.75, seat - 0.1), colour),
        blob((0, y, seat - 0.26), (w * 0.88, long * 0.92, 0.28), colour),
        rod((0, y, seat - 0.05), (w, long, 0.06), colour),
        cushion((0, d / 2 - 0.14, seat - 0.15), (w * 0.7, 0.28, 0.14), colour),
    ]
    if not has_tank or rng.chance(0.55):
        parts.append(bowl((0, y, seat - 0.17), (w * 0.6, long * 0.62, 0.19), colour))
        if has_tank:  # the raised lid
            parts.append(rod((0, d / 2 - 0.24, seat + 0.2), (w, 0.44, 0.03), colour, 1.45))
    if has_tank:
        parts.append(cushion((0, d / 2 - 0.1, seat), (w + 0.08, 0.21, h - seat), colour))
    else:
        parts.append(rod((0, d / 2 - 0.08, seat), (0.06, 0.06, h - seat - 0.05), rng.metal()))
    return assembled("toilet", (w + 0.08, d, h), parts)


def toilet(rng: Dice) -> Group:
    side, piece = rng.sign(), _toilet(rng).backed(gap=0.02)
    group = [piece, assembled("", (0.7, 0.9, 0.4), []).backed()]  # and room for knees
    if rng.chance(0.4):
        group.append(clutter.trash_bin(rng).backed(side * 0.5, gap=0.05))
    if rng.chance(0.5):
        group.append(clutter.wall_thing(rng).backed(-side * 0.45, 0.65))
    return group


def stalls(rng: Dice) -> Group:
    count, (w, d, h), colour = (
        rng.randint(1, 3),
        rng.within((0.85, 1.3), (1.3, 1.6), (1.5, 1.7)),
        rng.paint(),
    )
    screen = assembled("", (0.03, d, h), [box((0, 0, 0), (0.03, d, h), colour)])
    gate, piece = assembled("door", (0.65, 0.05, h), leaf(rng, 0.65, h, colour)), _toilet(rng)
    group = [screen.backed(-count * w / 2, 0.28)]
    for x in spaced(count * w, count):
        swung = gate.moved(0.33).moved(
            x - w / 2 + 0.05, -d, 0.28, rng.sign() * rng.uniform(0.9, 1.6)
        )
        group += [piece.backed(x), screen.backed(x + w / 2, 0.28), swung]
    return group


def bath(rng: Dice) -> Group:
    """A tub or a shower tray, mostly in an alcove with a curtain."""
    w, d, h = rng.within((1.35, 1.7), (0.7, 0.84), (0.36, 0.56))
    colour, is_tub = rng.white(), rng.chance(0.8)
    w, h = (w, h) if is_tub else (w * 0.65, 0.12)
    parts = [
        box((0, 0, 0), (w, d, h), colour),
        bowl((0, 0, 0.05), (w - 0.1, d - 0.13, h - 0.05), colour),
    ]
    tub = assembled("bathtub" if is_tub else "", (w, d, h), parts)
    tub = rng.mesh("bathtub", tub.label, colour, tub.size, share=0.15 * is_tub) or tub
    group = [tub.backed(), clutter.small_thing(rng).moved(rng.sign() * (w / 2 - 0.1), -0.08, h)]
    end = assembled("", (0.08, d, 2.4), [box((0, 0, 0), (0.08, d, 2.4), rng.white())])
    group += [end.backed(s * (w / 2 + 0.04)) for s in rng.sample((-1, 1), rng.choice((0, 1, 2)))]
    if rng.chance(0.8):
        wide, low = rng.uniform(0.25, 0.6) if rng.chance(0.6) else w * rng.uniform(0.5, 1), 0.15
        cloth = rng.white() if rng.chance(0.5) else rng.fabric()
        drape = curtain(rng, wide, rng.uniform(1.65, 1.85), "showercurtrain", cloth)
        rail = box((0, 0, 0), (0.035, w, 0.035), rng.metal(), 0, math.pi / 2)
        group.append(drape.moved(rng.sign() * (w - wide) / 2, -d - rng.uniform(-0.05, 0.06), low))
        group.append(assembled("", (w, 0.04, 0.04), [rail]).moved(0, -d, low + drape.size[2]))
    for _ in range(rng.randint(0, 3)):  # taps, a soap dish, a towel
        thing = clutter.wall_thing(rng)
        group.append(thing.backed(rng.uniform(-0.3, 0.3) * w, rng.uniform(0.7, 1.5)))
    return group
