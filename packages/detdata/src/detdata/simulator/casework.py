"""Tables, desks, cabinets, shelves and appliances."""

from itertools import product

from detdata.rooms import furniture as simple
from detdata.rooms.furniture import Part, Size
from detdata.simulator.pieces import Colour, Dice, Piece, assembled, box, cushion, hole, rod, spaced
from detdata.simulator.seating import legs, star_base


def table(rng: Dice, size: Size, is_round: bool = False) -> Piece:
    (w, d, h), colour = size, rng.board()
    if not is_round and (mesh := rng.mesh("table", "table", colour, size, share=0.22)):
        return mesh
    frame, thick = colour if rng.chance(0.55) else rng.metal(), rng.uniform(0.025, 0.06)
    parts = [(rod if is_round else box)((0, 0, h - thick), (w, d, thick), colour)]
    feet = [0.0] if w < 1.35 else spaced(w * 1.1, 2 + (w > 3))
    style = rng.pick({"legs": 5, "posts": 6 if is_round else 2, "panels": 1.3, "solid": h < 0.62})
    if style == "legs":
        inset = 0.68 if is_round else rng.uniform(0.85, 1)
        parts += legs(rng, w * inset, d * inset, h - thick, frame, rng.uniform(0.03, 0.08))
        if rng.chance(0.5):
            parts.append(box((0, 0, h - 0.11), (w * inset - 0.03, d * inset - 0.03, 0.08), frame))
        if h < 0.65 and rng.chance(0.4):
            parts.append(box((0, 0, 0.12), (w * inset, d * inset, 0.025), colour))
    elif style == "posts":
        post = rng.choice((0.06, 0.08, 0.12, 0.3))
        foot = star_base(rng, d * 0.4, h, frame, 4) if rng.chance(0.5) else []
        foot = foot or [rod((0, 0, 0), (d * 0.55, d * 0.55, 0.035), frame)]
        foot.append(rod((0, 0, 0), (post, post, h - thick), frame))
        parts += [[row[0], row[1] + x, *row[2:]] for x, row in product(feet, foot)]
    elif style == "panels":
        x = w * (0.3 if is_round else rng.uniform(0.33, 0.48))
        parts += [box((s * x, 0, 0), (0.05, d * 0.75, h - thick), frame) for s in (-1, 1)]
    else:
        parts.append((rod if is_round else box)((0, 0, 0), (w * 0.94, d * 0.94, h - thick), frame))
    return assembled("table", size, parts)._replace(gaps=rng.choice((0, 0, 0, 0.1, 0.3)))


def fronts(
    rng: Dice, size: Size, colour: Colour, columns: int, rows: int, x: float = 0
) -> list[Part]:
    """A carcass with its doors or drawers."""
    (w, d, h), handle = size, rng.metal() if rng.chance(0.7) else None
    face = colour if rng.chance(0.85) else rng.board()
    parts = [box((x, 0.01, 0), (w, d - 0.02, h), rng.tinted(colour, rng.uniform(0.6, 1), 0))]
    plinth = rng.choice((0.01, 0.09)) if h > 0.6 else 0.01
    wide, high = w / columns, (h - plinth) / rows
    for across, row in product(spaced(w, columns), range(rows)):
        z = plinth + row * high
        parts.append(box((x + across, 0.01 - d / 2, z), (wide - 0.015, 0.02, high - 0.015), face))
        if handle:
            parts.append(
                box((x + across, -d / 2 - 0.01, z + 0.7 * high), (0.1, 0.03, 0.02), handle)
            )
    return parts


def desk(rng: Dice, size: Size) -> Piece:
    (w, d, h), colour = size, rng.board()
    if mesh := rng.mesh("desk", "desk", colour, size, share=0.12 * (w < 2.1)):
        return mesh
    frame = colour if rng.chance(0.6) else rng.metal()
    parts = [box((0, 0, h - 0.035), (w, d, 0.035), colour)]
    style = rng.pick({"panels": 4, "legs": 4, "trestles": 2})
    if style == "legs":
        parts += legs(rng, w - 0.04, d - 0.04, h - 0.03, frame)
    for x in () if style == "legs" else (0.03 - w / 2, w / 2 - 0.03):
        parts.append(box((x, 0, 0), (0.04, d if style == "panels" else 0.09, h - 0.03), frame))
        parts.append(box((x, 0, 0), (0.05, d * 0.9, 0.04), frame))
    for side in rng.sample((-1, 1), rng.choice((0, 1, 1, 2 if w > 1.4 else 0))):
        parts += fronts(rng, (0.4, d - 0.04, h - 0.04), frame, 1, 3, side * (w - 0.42) / 2)
    if rng.chance(0.5):
        low = rng.uniform(0.05, 0.45)
        parts.append(box((0, d / 2 - 0.04, low), (w, 0.02, h - low), frame))
    if rng.chance(0.3):
        parts.append(box((0, 0, h - 0.13), (w - 0.06, d - 0.04, 0.1), colour))
    if rng.chance(0.2):  # a hutch, or a screen
        rise = rng.uniform(0.15, 0.65)
        parts.append(box((0, d / 2 - 0.01, h), (w, 0.025, rise), colour))
        if rise > 0.4:
            parts.append(box((0, d / 2 - 0.14, h + rise), (w, 0.28, 0.025), colour))
            parts += [
                box((s * w / 2, d / 2 - 0.14, h), (0.02, 0.28, rise), colour) for s in (-1, 1)
            ]
    if w > 1.5 and rng.chance(0.25):  # a return, which makes an L
        x, long = rng.sign() * (w - 0.55) / 2, rng.uniform(0.5, 1.0)
        parts.append(box((x, -(d + long) / 2, h - 0.035), (0.55, long, 0.035), colour))
        parts.append(box((x, -d / 2 - long, 0), (0.55, 0.03, h - 0.03), frame))
    return assembled("desk", size, parts)


def cabinet(rng: Dice, size: Size, label: str = "cabinet", colour: Colour | None = None) -> Piece:
    """With doors."""
    if colour is None and (mesh := rng.mesh("cabinet", label, rng.board(), size, share=0.2)):
        return mesh
    columns, rows = max(1, round(size[0] / rng.uniform(0.38, 0.6))), rng.choice((1, 1, 2))
    (w, d, h), colour = size, colour or rng.board()
    parts = fronts(rng, size, colour, columns, rows)
    if rng.chance(0.3):  # a cornice, or a top that juts out
        parts.append(box((0, -0.015, h - 0.04), (w + 0.05, d + 0.03, 0.04), colour))
    if d > 0.25 and rng.chance(0.25):
        wide, high = w * rng.choice((1, 0.5, 0.35)) - 0.08, h * rng.uniform(0.25, 0.55)
        x, z = rng.choice((-0.5, 0, 0.5)) * (w - wide - 0.08), rng.uniform(0.08, h - high - 0.04)
        parts += _compartment(rng, x, z, (wide, d, high), rng.tinted(colour, 0.7, 0))
    return assembled(label, size, parts)


def _compartment(rng: Dice, x: float, z: float, size: Size, colour: Colour) -> list[Part]:
    """Cut into a cabinet's front, open or behind glass, with things in it."""
    w, d, h = size
    parts = [hole((x, -0.06, z), (w, d, h)), box((x, d / 2 - 0.05, z), (w, 0.02, h), colour)]
    parts += [box((x + s * w / 2, 0, z), (0.02, d - 0.04, h), colour) for s in (-1, 1)]
    levels = max(1, round(h / rng.uniform(0.3, 0.8)))
    for level in range(levels):
        low = z + level * h / levels
        parts.append(box((x, 0, low - 0.02), (w, d - 0.04, 0.02), colour))
        for across in spaced(w, rng.randint(0, 4)):
            a, b, c = rng.within((0.05, w / 4), (0.3 * d, 0.7 * d), (0.05, 0.8 * h / levels))
            parts.append(rng.choice((box, rod))((x + across, 0, low), (a, b, c), rng.fabric()))
    return parts


def fireplace(rng: Dice) -> Piece:
    w, d, h = rng.within((1.0, 1.7), (0.2, 0.5), (1.0, 1.4))
    colour = rng.paint()
    parts = [
        box((0, 0, 0), (w, d, h), colour),
        box((0, -0.04, h), (w + 0.15, d + 0.1, 0.06), colour),
    ]
    parts += _compartment(rng, 0, 0.1, (0.55 * w, d, 0.55 * h), rng.dark())
    return assembled("", (w, d, h), parts)._replace(pattern=0.2)


def drawers(rng: Dice, size: Size, label: str, colour: Colour) -> Piece:
    """A filing cabinet or, without a label, a dresser or nightstand."""
    if not label and (mesh := rng.mesh("nightstand", label, colour, size, share=0.25)):
        return mesh
    (w, d, h), high = size, 0.32 if label else 0.2
    parts = fronts(rng, size, colour, 1 + (w > 1.1), max(1, round(h / high)))
    if not label:
        parts.append(box((0, -0.01, h - 0.02), (w + 0.03, d + 0.03, 0.025), colour))
    return assembled(label, size, parts)


def shelves(rng: Dice, size: Size, has_books: bool) -> Piece:
    """Only with books are they a bookshelf."""
    (w, d, h), colour, label = size, rng.board(), "bookshelf" if has_books else ""
    levels, bays = max(2, round(h / rng.uniform(0.3, 0.42))), max(1, round(w / 0.85))
    pitch, full = (h - 0.03) / levels, rng.uniform(0.35, 1)
    parts = [box((0, 0, i * pitch), (w, d, 0.03), colour) for i in range(levels + 1)]
    if has_books or rng.chance(0.5):
        parts += [box((w * (i / bays - 0.5), 0, 0), (0.03, d, h), colour) for i in range(bays + 1)]
        parts.append(box((0, d / 2 - 0.01, 0), (w, 0.02, h), colour))
    else:
        parts += legs(rng, w, d, h, colour)
    for level in range(levels):
        x = 0.03 - w / 2
        while (wide := rng.uniform(0.06, 0.24 if has_books else 0.42)) < w / 2 - x:
            if rng.chance(full if has_books else full * 0.6):
                deep, high = d * rng.uniform(0.6, 0.9), pitch * rng.uniform(0.45, 0.85)
                base = x + wide / 2, rng.uniform(-0.02, 0.02), level * pitch + 0.03
                shape = box if has_books else rng.choice((box, cushion, rod))
                parts.append(shape(base, (wide, deep, high), rng.paint()))
            x += wide + (0 if has_books else 0.05)
    return assembled(label, size, parts)._replace(pattern=0.18)


def bookshelf(rng: Dice) -> Piece:
    w, d, h = rng.within((0.6, 1.3), (0.26, 0.5), (1.65, 2.35) if rng.chance(0.8) else (0.8, 1.4))
    if rng.chance(0.08):
        return rng.simple(simple.bookshelf, "bookshelf")
    mesh = rng.mesh("bookcase", "bookshelf", rng.board(), (w, d, h), share=0.1)
    return mesh or shelves(rng, (w * rng.choice((1, 1, 1, 2, 2.6)), d, h), has_books=True)


def refrigerator(rng: Dice, is_small: bool = False) -> Piece:
    w, d, h = rng.within((0.6, 1.0), (0.62, 0.85), (1.42, 1.9))
    if is_small:
        w, d, h = rng.within((0.44, 0.56), (0.44, 0.58), (0.5, 0.9))
    colour = rng.white() if rng.chance(0.55) else rng.metal()
    if mesh := rng.mesh("refrigerator", "refrigerator", colour, (w, d, h), share=0.15):
        return mesh
    parts = [box((0, 0.035, 0), (w, d - 0.07, h), colour if rng.chance(0.7) else rng.dark())]
    split, x = h if is_small else h * rng.choice((0.35, 0.68, 0.72)), rng.choice((-0.4, 0, 0.4)) * w
    for low, high in [(0.05, split), (split + 0.02, h)][: 1 if is_small else 2]:
        parts.append(cushion((0, 0.04 - d / 2, low), (w, 0.08, high - low), colour))
        if not is_small:
            grip = x, -d / 2 - 0.03, low + 0.2 * (high - low)
            parts.append(box(grip, (0.035, 0.05, 0.6 * (high - low)), rng.tinted(colour, 0.8)))
    for _ in range(rng.choice((0, 0, 2, 6))):  # notes and magnets
        x, z = rng.within((-w / 3, w / 3), (0.5 * h, 0.85 * h))
        parts.append(box((x, -d / 2 - 0.01, z), (0.12, 0.02, 0.14), rng.paint()))
    return assembled("refrigerator", (w, d, h), parts)._replace(gaps=rng.choice((0, 0, 0.15)))


def stove(rng: Dice, w: float) -> Piece:
    colour, dark = rng.white() if rng.chance(0.5) else rng.metal(), rng.dark()
    parts = [
        box((0, 0, 0), (w, 0.66, 0.91), colour),
        box((0, 0.28, 0.91), (w, 0.09, rng.uniform(0.03, 0.25)), colour),
        box((0, -0.335, 0.35), (w * 0.7, 0.02, 0.3), dark),
        box((0, -0.37, 0.74), (w * 0.85, 0.04, 0.03), colour),
    ]
    burners = product((-w / 4, w / 4), (-0.16, 0.1))
    parts += [rod((x, y, 0.91), (0.19, 0.19, 0.025), dark) for x, y in burners]
    return assembled("", (w, 0.66, 0.92), parts)


def washer(rng: Dice) -> Piece:
    w, d, h = rng.within((0.6, 0.72), (0.6, 0.75), (0.85, 1.05))
    colour = rng.white()
    parts = [
        cushion((0, 0, 0), (w, d, h), colour),
        box((0, d / 2 - 0.07, h), (w, 0.13, rng.uniform(0.02, 0.18)), colour),
        rod((0, -d / 2, h / 2), (0.42, 0.42, 0.06), rng.metal(), 1.57),
    ]
    return assembled("garbagebin", (w, d, h), parts)


def copier(rng: Dice) -> Piece:
    w, d, h = rng.within((0.55, 1.1), (0.55, 0.75), (0.95, 1.25))
    colour = rng.white()
    parts = [
        *fronts(rng, (w, d, 0.65 * h), colour, 1, 3),
        box((0.1 * w, 0.05, 0.65 * h), (0.65 * w, d - 0.1, 0.2 * h), rng.dark()),
        cushion((0, 0, 0.82 * h), (w * 0.9, d, 0.18 * h), colour),
        box((0.1, -d / 2, 0.8 * h), (0.35, 0.18, 0.04), rng.metal(), -0.4),
        box((-w / 2 - 0.1, 0, 0.55 * h), (0.3, 0.35, 0.03), colour),
    ]
    return assembled("", (w, d, h), parts)
