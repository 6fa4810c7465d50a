"""Scans, scenes and data sets.

A box is `(cx, cy, cz, dx, dy, dz, yaw)`: full sizes, and yaw counter-clockwise in radians.
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detdata.settings import Frame, Units, Up

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Scan:
    """The finite points of a file, in its own frame and units."""

    xyz: Floats
    """(N, 3) float64."""
    rgb: Floats | None = None
    """(N, 3) float32, from 0 to 1."""
    dropped: int = 0
    """Rows that were left out for not being finite."""
    units: Units | None = None
    up: Up | None = None
    """This and `units` are None where the file does not say."""


@dataclass(frozen=True)
class Labels:
    """The boxes of a file, in its scan's frame and units. Yaw is right-handed about `up`."""

    boxes: Floats
    """(n, 7)."""
    names: tuple[str, ...]
    scores: Floats | None = None
    units: Units | None = None
    up: Up | None = None
    """This and `units` are None where the file does not say."""
    z_is_centre: bool = True
    """False where the format leaves open whether z is a box's centre or its bottom."""


@dataclass(frozen=True)
class Scene:
    """A labelled scan as a network sees it: float32 metres, z up, near the origin."""

    name: str
    xyz: Floats
    rgb: Floats | None
    boxes: Floats
    names: tuple[str, ...]
    """The class of each box."""
    owners: NDArray[np.integer[Any]] | None = None
    """(N,): the box that each point is part of, or -1, where the data says."""
    is_room: bool = False
    """Whether it is known to be one room, as a benchmark's are. Then it is never cut or turned."""
    storeys: tuple[float, ...] = ()
    """The heights of any floors above the one at z = 0."""
    notes: tuple[str, ...] = ()
    """What placing did to the scan, beyond moving it."""
    digest: str = ""
    """Of a user's own scan: the same for the same points, under any name and in any order."""

    def with_points(self, rows: NDArray[np.integer[Any]]) -> Self:
        rgb, owners = (a if a is None else a.take(rows, 0) for a in (self.rgb, self.owners))
        return replace(self, xyz=self.xyz.take(rows, 0), rgb=rgb, owners=owners)  # type: ignore[arg-type]

    def with_boxes(self, keep: NDArray[np.bool_]) -> Self:
        renumbered = np.append(np.where(keep, keep.cumsum() - 1, -1), -1)
        return replace(
            self,
            boxes=self.boxes[keep],
            names=tuple(name for name, kept in zip(self.names, keep, strict=True) if kept),
            owners=None if self.owners is None else renumbered[self.owners],
        )


@dataclass(frozen=True)
class Entry:
    """A scene that has not been loaded. Its labels are at hand; its points wait for `load`."""

    name: str
    source: str
    """The file to name in messages."""
    boxes: Floats
    """(n, 7), metres and z up, but not yet moved into the scene's frame."""
    names: tuple[str, ...]
    load: Callable[[], Scene]
    renew: Callable[[int], Scene] | None = None
    """Where scenes are made up: gives another one in this one's place for each number."""

    @property
    def is_rotated(self) -> bool:
        """Whether any box is turned by other than right angles."""
        return bool((np.abs(np.sin(2 * self.boxes[:, 6])) > 1e-3).any())


@dataclass(frozen=True)
class Dataset:
    description: str
    classes: tuple[str, ...]
    train: Sequence[Entry]
    val: Sequence[Entry]
    frame: Frame = "room"
    benchmark: str | None = None
    """scannet or sunrgbd, if it is one of them."""
    label_version: str | None = None
    notes: tuple[str, ...] = ()
    """What a user should be told about it."""

    @property
    def rotated(self) -> bool:
        """Whether any training box is turned by other than right angles."""
        return any(entry.is_rotated for entry in self.train)

    def mean_sizes(self) -> Floats:
        """(classes, 3), over the training boxes. A class that has none gets a 1 m cube."""
        sizes = np.concatenate([np.empty((0, 3)), *(entry.boxes[:, 3:6] for entry in self.train)])
        labels = class_indices((name for e in self.train for name in e.names), self.classes)
        own = [sizes[labels == label] for label in range(len(self.classes))]
        return np.array([rows.mean(0) if len(rows) else np.ones(3) for rows in own])

    def fingerprint(self) -> str:
        """A digest of both splits' scene names, labels and file sizes."""
        digest = hashlib.sha256()
        for split in (self.train, self.val):
            for entry in split:
                size = Path(entry.source).stat().st_size if Path(entry.source).is_file() else None
                facts = entry.name, entry.names, entry.boxes.round(4).tolist(), size
                digest.update(repr(facts).encode())
            digest.update(b"end of split")
        return digest.hexdigest()[:16]

    def content_digest(self) -> str:
        """A digest of every scan's whole file or, where it has no file, of its loaded points."""
        digest = hashlib.sha256()
        for entry in [*self.train, *self.val]:
            if Path(entry.source).is_file():
                with Path(entry.source).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            else:
                scene = entry.load()
                digest.update(scene.xyz.tobytes())
                digest.update(b"" if scene.rgb is None else scene.rgb.tobytes())
        return digest.hexdigest()[:16]


def class_indices(names: Iterable[str], classes: Sequence[str]) -> NDArray[np.int64]:
    """Each name's place among the classes, or -1. Letter case and spacing do not count."""
    places = {_class_key(name): index for index, name in enumerate(classes)}
    return np.array([places.get(_class_key(name), -1) for name in names], np.int64)


def classes_of(entries: Iterable[Entry | Labels]) -> tuple[str, ...]:
    """The classes that occur, sorted, each in its commonest spelling."""
    spellings = Counter(name for entry in entries for name in entry.names)
    commonest = {_class_key(name): name for name, _ in reversed(spellings.most_common())}
    return tuple(commonest[key] for key in sorted(commonest))


def _class_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
