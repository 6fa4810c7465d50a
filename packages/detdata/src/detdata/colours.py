"""A colour for each class. It follows from the name alone, so all pages and exports agree."""

import hashlib
from functools import lru_cache

import numpy as np

from detdata.records import class_indices

# The benchmarks' classes are set far apart, and furthest where they often stand together.
_KNOWN = {
    "cabinet": "#f58231",
    "bed": "#911eb4",
    "chair": "#2f6bff",
    "sofa": "#f032e6",
    "table": "#1fb141",
    "door": "#9a6324",
    "window": "#22cdee",
    "bookshelf": "#0a8577",
    "picture": "#ff8fb3",
    "counter": "#808000",
    "desk": "#a5d610",
    "curtain": "#b89cff",
    "refrigerator": "#4a3fb0",
    "showercurtrain": "#58e8b0",
    "toilet": "#b0185a",
    "sink": "#ecd500",
    "bathtub": "#0d6394",
    "garbagebin": "#7b8794",
    "dresser": "#d9b38c",
    "night_stand": "#2d6a1e",
}
_TAKEN = np.array([list(bytes.fromhex(colour[1:])) for colour in _KNOWN.values()])
_LEAST_GAP = 50
"""From each of those, in steps of red, green and blue."""


@lru_cache(maxsize=1024)
def class_colour(name: str) -> tuple[int, int, int]:
    """Red, green and blue, from 0 to 255. Letter case and spacing do not count."""
    (index,) = class_indices([name], list(_KNOWN))
    if index >= 0:
        red, green, blue = _TAKEN[index].tolist()
        return red, green, blue
    letters = "".join(name.casefold().split()).encode(errors="replace")
    draws = np.frombuffer(hashlib.shake_256(letters).digest(300), np.uint8).reshape(-1, 3)
    is_apart = np.linalg.norm(draws[:, None] - _TAKEN, axis=2).min(1) > _LEAST_GAP
    # Greys would be lost among the points, and the darkest on a dark page.
    is_clear = (np.ptp(draws, axis=1) > 70) & (draws.sum(1) > 200)
    red, green, blue = draws[(is_apart & is_clear).argmax()].tolist()
    return red, green, blue
