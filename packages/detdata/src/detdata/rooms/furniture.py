"""Furniture built from boxes, cylinders and balls.

A piece stands on z = 0 around the origin, with its width along x and its back towards +y.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from detdata.records import Floats

BOX, CYLINDER, BALL = range(3)

Part = list[float]
"""Shape, centre (3), size (3), colour (3)."""
Size = tuple[float, float, float]


def part(base: Size, size: Size, colour: ArrayLike, shape: int = BOX) -> Part:
    """A part whose underside has its middle at `base`."""
    return [shape, base[0], base[1], base[2] + size[2] / 2, *size, *np.asarray(colour)]


def paint(rng: Generator) -> Floats:
    """Any muted colour, so that colour alone does not give a class away."""
    return np.clip(rng.uniform(0.15, 0.8) + rng.normal(0, 0.13, 3), 0.02, 1)


def wood(rng: Generator) -> Floats:
    return np.array([1, 0.72, 0.48]) * rng.uniform(0.25, 0.85) if rng.random() < 0.6 else paint(rng)


def white(rng: Generator) -> Floats:
    return rng.uniform(0.7, 0.92) + rng.normal(0, 0.02, 3)


def _draw(rng: Generator, *ranges: tuple[float, float]) -> list[float]:
    return [rng.uniform(*bounds) for bounds in ranges]


def _legs(rng: Generator, w: float, d: float, h: float, colour: Floats) -> list[Part]:
    side, shape = rng.uniform(0.03, 0.07), int(rng.integers(2))
    corners = product((side - w, w - side), (side - d, d - side))
    return [part((x / 2, y / 2, 0), (side, side, h), colour, shape) for x, y in corners]


def _pedestal(foot: float, h: float, colour: Floats) -> list[Part]:
    sizes = (foot, foot, 0.04), (0.07, 0.07, h)
    return [part((0, 0, 0), size, colour, CYLINDER) for size in sizes]


def _sides(w: float, size: Size, colour: Floats, z: float = 0) -> list[Part]:
    return [part((sign * (w - size[0]) / 2, 0, z), size, colour) for sign in (-1, 1)]


def chair(rng: Generator) -> list[Part]:
    w, d, seat, h = _draw(rng, (0.4, 0.62), (0.42, 0.58), (0.38, 0.46), (0.75, 1.1))
    cover, frame, back = paint(rng), wood(rng), rng.uniform(0.03, 0.1)
    parts = _legs(rng, w, d, seat, frame) if rng.random() < 0.65 else _pedestal(w, seat, frame)
    gap = rng.choice([0, 0.15])
    parts.append(part((0, 0, seat), (w, d, 0.06), cover))
    parts.append(part((0, (d - back) / 2, seat + gap), (w, back, h - seat - gap), cover))
    parts.append(part((0, (d - back) / 2, seat), (0.08, back, 0.2), frame))
    return parts + (_sides(w, (0.05, d * 0.8, 0.17), frame, seat) if rng.random() < 0.35 else [])


def table(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.9, 2.0), (0.65, 1.05), (0.7, 0.78))
    colour = wood(rng)
    if rng.random() < 0.25:
        w, d, h = w * 0.6, d * 0.7, h * 0.6
    if rng.random() < 0.25:
        return [
            part((0, 0, h - 0.04), (d * 1.2, d * 1.2, 0.04), colour, CYLINDER),
            *_pedestal(d / 2, h, colour),
        ]
    return [
        part((0, 0, h - 0.04), (w, d, 0.04), colour),
        *_legs(rng, w - 0.08, d - 0.08, h, colour),
    ]


def desk(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (1.0, 1.8), (0.55, 0.8), (0.72, 0.78))
    colour, side = wood(rng), rng.choice([-1, 1])
    drawers = part((side * (w - 0.4) / 2, 0, 0.05), (0.4, d - 0.04, h - 0.08), wood(rng))
    panel = part((0, d / 2 - 0.03, h / 2), (w, 0.02, h / 2), colour)
    top = part((0, 0, h - 0.03), (w, d, 0.03), colour)
    return [top, *_sides(w, (0.03, d, h), colour), drawers if rng.random() < 0.7 else panel]


def sofa(rng: Generator) -> list[Part]:
    w, d, seat, h = _draw(rng, (1.3, 2.4), (0.8, 1.0), (0.28, 0.36), (0.72, 0.95))
    colour, arm, count = paint(rng), rng.uniform(0.1, 0.25), round(w / 0.7)
    pitch = (w - 2 * arm) / count
    parts = [
        part((0, 0, 0), (w, d, seat), colour),
        part((0, d / 2 - 0.11, 0), (w, 0.22, h), colour),
    ]
    for x in (np.arange(count) - (count - 1) / 2) * pitch:
        parts.append(part((x, -0.1, seat), (pitch - 0.03, d - 0.22, 0.12), colour * 1.1))
    return parts + _sides(w, (arm, d, rng.uniform(0.5, h)), colour)


def bed(rng: Generator) -> list[Part]:
    w, d, top, h = _draw(rng, (0.9, 1.9), (1.9, 2.2), (0.42, 0.65), (0.7, 1.25))
    frame = wood(rng)
    parts = [
        part((0, 0, 0), (w, d, top - 0.2), frame),
        part((0, 0, top - 0.2), (w - 0.04, d - 0.08, 0.2), white(rng)),
        part((0, -d * 0.14, top - 0.15), (w, d * 0.7, 0.18), paint(rng)),
        part((0, d / 2 - 0.03, 0), (w, 0.06, h), frame),
    ]
    places = [0] if w < 1.3 else [-w / 4, w / 4]
    return parts + [
        part((x, d / 2 - 0.3, top - 0.04), (0.6, 0.4, 0.18), white(rng), BALL) for x in places
    ]


def cabinet(rng: Generator) -> list[Part]:
    w, d = _draw(rng, (0.4, 1.6), (0.38, 0.62))
    h, colour = rng.uniform(1.6, 2.1) if rng.random() < 0.3 else rng.uniform(0.5, 1.1), wood(rng)
    columns, rows = max(1, round(w / 0.5)), 1 if h > 1.5 else int(rng.integers(1, 4))
    parts = [part((0, 0, 0), (w, d, h), colour * 0.85)]
    for column, row in product(range(columns), range(rows)):
        x, z = ((column + 0.5) / columns - 0.5) * w, row * h / rows
        parts.append(
            part((x, -d / 2, z + 0.02), (w / columns - 0.03, 0.03, h / rows - 0.04), colour)
        )
        parts.append(part((x, -d / 2 - 0.02, z + 0.6 * h / rows), (0.1, 0.03, 0.02), colour * 0.4))
    return parts


def bookshelf(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.6, 1.5), (0.26, 0.4), (1.0, 2.1))
    colour, levels = wood(rng), np.linspace(0, h - 0.03, round(h / 0.36) + 1)
    parts = [part((0, d / 2 - 0.01, 0), (w, 0.02, h), colour), *_sides(w, (0.03, d, h), colour)]
    parts += [part((0, 0, z), (w, d, 0.03), colour) for z in levels]
    for z, _ in product(levels[:-1], range(3)):
        books = rng.uniform(0.1, w / 3), d * rng.uniform(0.5, 0.85), rng.uniform(0.15, 0.27)
        parts.append(part((rng.uniform(-w, w) * 0.3, 0.02, z + 0.03), books, paint(rng)))
    return parts


def refrigerator(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.55, 0.9), (0.58, 0.75), (1.3, 1.9))
    colour, split = white(rng) * rng.choice([1, 0.6]), h * rng.choice([0.35, 0.7])
    return [
        part((0, 0, 0), (w, d, h), colour * 0.8),
        part((0, -d / 2, 0.04), (w, 0.08, split - 0.06), colour),
        part((0, -d / 2, split), (w, 0.08, h - split), colour),
        part((w * 0.4, -d / 2 - 0.06, split - 0.3), (0.03, 0.04, 0.6), colour * 0.4),
    ]


def toilet(rng: Generator) -> list[Part]:
    w, d, seat, h = _draw(rng, (0.36, 0.46), (0.62, 0.76), (0.38, 0.44), (0.68, 0.84))
    colour = white(rng)
    return [
        part((0, 0, 0), (w * 0.6, d * 0.7, seat - 0.1), colour, CYLINDER),
        part((0, -0.09, seat - 0.16), (w * 0.95, d - 0.18, 0.16), colour, CYLINDER),
        part((0, d / 2 - 0.1, seat - 0.05), (w, 0.2, h - seat + 0.05), colour),
    ]


def bathtub(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (1.4, 1.8), (0.68, 0.85), (0.42, 0.6))
    colour = white(rng)
    rims = [part((0, sign * (d - 0.08) / 2, 0), (w, 0.08, h), colour) for sign in (-1, 1)]
    return [part((0, 0, 0), (w, d, 0.12), colour), *rims, *_sides(w, (0.1, d, h), colour)]


def garbagebin(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.24, 0.45), (0.24, 0.4), (0.3, 0.75))
    colour, shape = paint(rng), int(rng.integers(2))
    rim = part((0, 0, h - 0.05), (w, d, 0.05), colour * 0.6, shape)
    return [part((0, 0, 0), (w * 0.88, d * 0.88, h - 0.02), colour, shape), rim]


def _framed(w: float, d: float, h: float, frame: Floats, filling: Floats) -> list[Part]:
    bars = [part((0, 0, z), (w, d, 0.06), frame) for z in (0, h - 0.06)]
    return [part((0, d / 4, 0), (w, d / 2, h), filling), *bars, *_sides(w, (0.06, d, h), frame)]


def door(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.8, 1.1), (0.08, 0.14), (1.95, 2.15))
    handle = part((rng.choice([-1, 1]) * w * 0.36, -d / 2, 1), (0.12, 0.06, 0.04), paint(rng))
    return [*_framed(w, d, h, wood(rng), wood(rng)), handle]


def window(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.7, 1.8), (0.1, 0.18), (0.8, 1.3))
    frame, glass = white(rng), np.array([0.75, 0.88, 1]) * rng.uniform(0.2, 1)
    return [*_framed(w, d, h, frame, glass), part((0, 0, 0), (0.05, d, h), frame)]


def picture(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.35, 1.1), (0.04, 0.07), (0.35, 0.8))
    motif = part((rng.uniform(-w, w) / 8, 0, h / 4), (w / 2, 0.01, h / 2), paint(rng))
    return [*_framed(w, d, h, wood(rng), paint(rng)), motif]


def curtain(rng: Generator) -> list[Part]:
    w, d, h = _draw(rng, (0.7, 1.9), (0.1, 0.2), (1.5, 2.1))
    colour, folds = paint(rng), np.arange(-w / 2, w / 2, 0.14)
    return [part((x, 0, 0), (0.16, d * rng.uniform(0.7, 1), h), colour, CYLINDER) for x in folds]


def clutter(rng: Generator) -> list[Part]:
    """Something small that has no label."""
    w, d, h = _draw(rng, (0.08, 0.38), (0.08, 0.3), (0.05, 0.35))
    return [part((0, 0, 0), (w, d, h), paint(rng), int(rng.integers(3)))]


def lamp(rng: Generator) -> list[Part]:
    """Something tall that has no label."""
    h, shade = _draw(rng, (0.6, 1.5), (0.25, 0.5))
    top = part((0, 0, h), (shade, shade, shade), paint(rng), int(rng.integers(1, 3)))
    return [*_pedestal(0.28, h, paint(rng)), top]


Builder = Callable[[Generator], list[Part]]

LABELLED: tuple[Builder, ...] = (
    *(bathtub, bed, bookshelf, cabinet, chair, curtain, desk, door),
    *(garbagebin, picture, refrigerator, sofa, table, toilet, window),
)
CLASSES = tuple(builder.__name__ for builder in LABELLED)
"""All are ScanNet's names, so that a model trained here can be scored there."""
