"""Bins, and all that lies about or hangs on a wall."""

import math

from detdata.simulator.pieces import (
    Dice,
    Group,
    Piece,
    assembled,
    ball,
    blob,
    bowl,
    box,
    cushion,
    hole,
    rod,
    sheet,
)


def trash_bin(rng: Dice) -> Piece:
    w, d, h = rng.within((0.24, 0.42), (0.2, 0.34), (0.26, 0.48))
    if rng.chance(0.35):
        w, d, h = rng.within((0.35, 0.62), (0.28, 0.55), (0.55, 0.95))
    blue = rng.tinted((0.12, 0.28, 0.65), rng.uniform(0.6, 1.2))
    colour = rng.choice((rng.dark(), rng.dark(), rng.metal(), blue, rng.white(), rng.paint()))
    if mesh := rng.mesh("bin", "garbagebin", colour, (w, w, h), share=0.1):
        return mesh
    shape, taper = rng.choice((rod, cushion, box)), rng.uniform(0, 0.09)
    d = w if shape is rod and rng.chance(0.8) else d
    liner = rng.choice((colour, rng.white(), rng.dark()))
    parts = [
        shape((0, 0, 0), (w * (1 - 2 * taper), d * (1 - 2 * taper), h / 2), colour),
        shape((0, 0, h * 0.35), (w * (1 - taper), d * (1 - taper), h * 0.6), colour),
        (rod if shape is rod else box)((0, 0, h - 0.08), (w, d, 0.08), liner),
    ]
    if rng.chance(0.75):
        deep = h * rng.uniform(0.3, 0.9)
        parts.append(bowl((0, 0, h - deep), (w * 0.84, d * 0.84, deep), liner))
    elif rng.chance(0.6):
        parts.append(blob((0, 0, h - 0.1), (w, d, 0.18), colour))
    return assembled("garbagebin", (w, d, h), parts)._replace(rumple=rng.uniform(0, 0.014))


def lump(rng: Dice, w: float, d: float, h: float) -> Piece:
    """A bag, a pillow or a heap of clothes."""
    colour = rng.fabric()
    parts = [rng.choice((blob, ball))((0, 0, 0), (w, d, h), colour, rng.gauss(0, 0.2))]
    for _ in range(rng.randint(0, 2)):
        x, y = rng.within((-w / 3, w / 3), (-d / 3, d / 3))
        parts.append(
            blob((x, y, 0), (w * 0.7, d * 0.7, h * 0.7), rng.choice((colour, rng.fabric())))
        )
    return assembled("", (w, d, h), parts)._replace(rumple=rng.uniform(0.005, 0.025), pattern=0.15)


def pillow(rng: Dice, w: float, lean: float) -> Piece:
    """It stands at a lean of 0, and lies at a right angle."""
    high, colour = rng.uniform(0.35, 0.48), rng.white() if rng.chance(0.4) else rng.fabric()
    sunk = high / 2 * (math.cos(lean) - 1) + 0.06 * math.sin(lean)
    return assembled("", (w, 0.3, 0.3), [blob((0, 0, sunk), (w, 0.16, high), colour, lean)])


def screen(rng: Dice, w: float, stand: float) -> Piece:
    h, colour = w * rng.uniform(0.56, 0.72), rng.dark()
    parts = [box((0, 0, stand), (w, rng.uniform(0.03, 0.08), h), colour, rng.uniform(0, 0.1))]
    if w > 0.65 and rng.chance(0.4):  # a glossy screen throws the sensor's light away
        a, b = rng.within((0.4 * w, w - 0.08), (0.4 * h, h - 0.08))
        parts.append(hole((0, 0, stand + (h - b) / 2), (a, 0.3, b)))
    if stand:
        parts.append(box((0, 0.04, 0), (0.08, 0.04, stand + 0.1), colour))
        parts.append(rod((0, 0, 0), (w / 2, 0.2, 0.02), colour))
    gaps = rng.choice((0, 0.1, 0.4))
    return assembled("", (w, 0.16, stand + h), parts)._replace(gaps=gaps)


def lamp(rng: Dice, h: float) -> Piece:
    shade, colour = rng.uniform(0.2, 0.4), rng.metal()
    parts = [
        rod((0, 0, 0), (0.2, 0.2, 0.03), colour),
        rod((0, 0, 0), (0.03, 0.03, h) if h > 1 else (0.09, 0.09, h), colour),
        rod((0, 0, h - 0.22), (shade, shade, 0.22), rng.white()),
    ]
    mesh = rng.mesh("lamp", "", rng.paint(), (shade, shade, h), share=0.4)
    return mesh or assembled("", (shade, shade, h), parts)


def small_thing(rng: Dice) -> Piece:
    w, d, h = rng.within((0.08, 0.42), (0.08, 0.3), (0.03, 0.3))
    if mesh := rng.mesh("small thing", "", rng.fabric(), share=0.4):
        return mesh
    kind = rng.pick({"paper": 3, "bottle": 2, "box": 3, "lump": 1.5})
    if kind == "lump":
        return lump(rng, w + 0.1, d + 0.05, h + 0.04)
    if kind == "paper":
        w, d, h = 0.3, 0.22, h / 4
    elif kind == "bottle":
        w, d, h = d / 3 + 0.03, d / 3 + 0.03, h + 0.06
    colour = rng.white() if rng.chance(0.35) else rng.fabric()
    shape = rod if kind == "bottle" else box
    return assembled("", (w, d, h), [shape((0, 0, 0), (w, d, h), colour)])._replace(pattern=0.2)


def machine(rng: Dice) -> Piece:
    """A microwave, a printer or the like."""
    w, d, h = rng.within((0.25, 0.58), (0.28, 0.42), (0.2, 0.38))
    colour = rng.white() if rng.chance(0.45) else rng.metal()
    panel = box((-0.05 * w, -d / 2, 0.2 * h), (0.65 * w, 0.02, 0.6 * h), rng.dark())
    return assembled(
        "", (w, d, h), [rng.choice((box, cushion))((0, 0, 0), (w, d, h), colour), panel]
    )


def floor_thing(rng: Dice) -> Piece:
    kind = rng.pick(
        {"bag": 4, "carton": 3, "small": 3, "plant": 1, "large thing": 1.2, "lamp": 0.7}
    )
    green = rng.tinted((0.2, 0.35, 0.15), rng.uniform(0.5, 1.3))
    if mesh := rng.mesh(kind, "", green if kind == "plant" else rng.fabric()):
        return mesh
    w, d, h = rng.within((0.28, 0.65), (0.2, 0.45), (0.15, 0.55))
    if kind == "carton":
        colour = rng.tinted((0.62, 0.47, 0.3), rng.uniform(0.7, 1.2))
        parts = [box((0, 0, 0), (w, d, h * 0.8), colour if rng.chance(0.6) else rng.paint())]
        if rng.chance(0.3):
            parts.append(box((0, 0, h * 0.8), (w * 0.8, d, h / 2), colour, 0, rng.gauss(0, 0.3)))
        return assembled("", (w, d, h), parts)._replace(pattern=0.15)
    if kind == "lamp":
        return lamp(rng, rng.uniform(1.3, 1.8))
    return small_thing(rng) if kind == "small" else lump(rng, w, d, h)


def strewn(rng: Dice, below: Piece, density: float, top: float | None = None) -> Group:
    """Small things on a piece: up to about `density` a square metre."""
    (w, d, h), things = below.size, []
    for _ in range(int(w * d * density * rng.random() + rng.random())):
        x, y = rng.within((-0.4 * w, 0.4 * w), (-0.3 * d, 0.35 * d))
        things.append(small_thing(rng).moved(x, y, top or h, rng.gauss(0, 0.6)))
    return [thing.moved(below.x, below.y, below.z, below.yaw) for thing in things]


def picture(rng: Dice) -> Piece:
    w = rng.choice((0.3, 0.45, 0.55, 0.7, 0.95)) * rng.uniform(0.8, 1.35)
    d, h, rim = rng.within((0.004, 0.05), (0.3, 0.45 + 0.7 * w), (0.0, 0.06))
    parts = [box((0, 0, 0), (w, d, h), rng.board() if rng.chance(0.6) else rng.dark())]
    for layer in range(rng.randint(1, 3)):
        colour = rng.white() if layer == 0 and rng.chance(0.4) else rng.paint()
        inset = min(rim + 0.05 * layer, 0.4 * min(w, h))
        size = w - 2 * inset, 0.004, h - 2 * inset
        parts.append(box((0, -d / 2 - 0.004 * (layer + 1), inset), size, colour))
    gaps = rng.choice((0, 0, 0, 0.2))  # glass
    return assembled("picture", (w, d, h), parts)._replace(pattern=rng.uniform(0.1, 0.5), gaps=gaps)


def panel(rng: Dice, kind: str) -> Piece:
    """A whiteboard, noticeboard or mirror, which is no picture and no window."""
    w, h = (
        rng.within((0.5, 1.4), (0.6, 1.1)) if kind == "mirror" else rng.within((1, 3), (0.9, 1.3))
    )
    colour = {"whiteboard": rng.white, "noticeboard": rng.fabric, "mirror": rng.paint}[kind]()
    parts = [
        box((0, 0, 0), (w, 0.025, h), rng.metal()),
        box((0, -0.012, 0.03), (w - 0.06, 0.02, h - 0.06), colour),
    ]
    if kind == "mirror":
        return assembled("", (w, 0.04, h), parts)._replace(gaps=rng.uniform(0.5, 1), pattern=0.3)
    parts.append(box((0, -0.04, 0), (w, 0.07, 0.025), rng.metal()))
    for _ in range(rng.randint(0, 9) if kind == "noticeboard" else 0):
        x, z = rng.within((0.15 - w / 2, w / 2 - 0.15), (0.05, h - 0.35))
        parts.append(sheet((x, -0.026, z), (0.22, 0, 0.29), rng.choice((rng.white, rng.paint))()))
    return assembled("", (w, 0.04, h), parts)


def wall_thing(rng: Dice) -> Piece:
    """A towel, a coat, a dispenser, a switch or the like."""
    kind = rng.pick({"garment": 3, "fixture": 2, "box": 3, "switch": 2, "rail": 1})
    if mesh := rng.mesh(kind, "", rng.fabric(), share=0.4):
        return mesh
    if kind == "garment":
        return lump(rng, *rng.within((0.25, 0.55), (0.06, 0.22), (0.4, 0.9)))
    w, d, h = rng.within((0.12, 0.4), (0.06, 0.22), (0.15, 0.45))
    w, d, h = {"switch": (0.1, 0.02, 0.12), "rail": (3 * w, 0.08, 0.04)}.get(kind, (w, d, h))
    colour = rng.white() if rng.chance(0.5) else rng.metal()
    return assembled("", (w, d, h), [cushion((0, 0, 0), (w, d, h), colour)])
