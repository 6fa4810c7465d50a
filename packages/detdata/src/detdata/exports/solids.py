"""Boxes as modelling programs describe them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from detdata.colours import class_colour
from detdata.frames import Placement
from detdata.geometry import turn_matrix
from detdata.records import Floats, Labels


class Solid(NamedTuple):
    """In the scan's frame and units."""

    name: str
    """Such as "chair 2"."""
    label: str
    score: float | None
    colour: tuple[int, int, int]
    centre: Floats
    axes: Floats
    """(3, 3), right-handed. Its rows run along the length, the width and the height."""
    size: Floats

    @property
    def base(self) -> Floats:
        """The middle of the bottom."""
        return self.centre - self.axes[2] * self.size[2] / 2


def solids(labels: Labels) -> list[Solid]:
    upright, seen, found = Placement(labels.up or "z"), Counter[str](), []
    for index, box in enumerate(upright.boxes(labels.boxes.astype(np.float64))):
        label = printable(labels.names[index])
        seen[label] += 1
        found.append(
            Solid(
                f"{label} {seen[label]}",
                label,
                None if labels.scores is None else round(float(labels.scores[index]), 4),
                class_colour(label),
                upright.move_back(box[:3]),
                upright.move_back(turn_matrix(box[6]).T),
                box[3:6],
            )
        )
    return found


def printable(text: str) -> str:
    """A line break would end a value in the formats that are text."""
    return "".join(" " if c < " " else c for c in text.encode(errors="replace").decode())
