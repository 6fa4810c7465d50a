"""Between a file's frame and a network's, in float64, so that surveys keep their millimetres."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from detdata.files import DataError
from detdata.geometry import turn_matrix, wrap
from detdata.records import Floats, Labels, Scan, Scene
from detdata.settings import Frame, UnitName, Units, Up

METRES: dict[UnitName, float] = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048, "in": 0.0254}

# Proper rotations that bring each axis to z, so that a right-handed yaw about it stays the same.
_UPRIGHT: dict[Up, list[list[int]]] = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, 0, -1], [0, 1, 0], [1, 0, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, 0, 1], [0, 1, 0], [-1, 0, 0]],
}
_CHUNK = 1 << 18
_SAMPLE = 200_000


@dataclass(frozen=True)
class Placement:
    """Into metres with z up, then levelled, turned about z and shifted.

    A box's centre moves as a point does. Its size and yaw take no notice of the levelling.
    """

    up: Up = "z"
    units: Units = "m"
    yaw: float = 0.0
    shift: Floats = field(default_factory=lambda: np.zeros(3))
    level: Floats = field(default_factory=lambda: np.eye(3))
    """The rotation that takes a tilted floor's normal to z."""

    def __post_init__(self) -> None:
        if self.up not in _UPRIGHT:
            raise DataError(f"up must be one of {', '.join(_UPRIGHT)}, not {self.up!r}")
        if not 0 < self._metres < math.inf:
            names = ", ".join(METRES)
            raise DataError(
                f"units must be one of {names} or a length in metres, not {self.units!r}"
            )

    @classmethod
    def from_matrix(cls, matrix: Floats) -> Self:
        """From a 4x4 matrix that only turns about z and shifts, as ScanNet's alignments do."""
        yaw = float(np.arctan2(matrix[1, 0], matrix[0, 0]))
        if np.abs(matrix[:3, :3] - turn_matrix(yaw)).max() > 1e-3:
            raise ValueError("the alignment matrix does more than turn about z")
        return cls(yaw=yaw, shift=np.array(matrix[:3, 3], np.float64))

    def into(self, frame: Frame, xyz: Floats) -> Self:
        """This placement, with the shift that puts the given points of the file into the frame."""
        if frame == "camera":
            return self
        low, high = trimmed_bounds(self.move(thinned(xyz)))
        return replace(self, shift=self.shift - [*(low + high)[:2] / 2, low[2]])

    def points(self, xyz: Floats) -> Floats:
        """(N, 3) of the file -> float32."""
        placed = np.empty(xyz.shape, np.float32)
        for start in range(0, len(xyz), _CHUNK):
            placed[start : start + _CHUNK] = self.move(xyz[start : start + _CHUNK])
        return placed

    def boxes(self, boxes: Floats) -> Floats:
        """(n, 7) of the file -> float64."""
        sizes = boxes[:, 3:6] @ np.abs(self._axes).T
        return np.column_stack([self.move(boxes[:, :3]), sizes, boxes[:, 6] + self.yaw])

    def restore(self, boxes: Floats) -> Floats:
        """Undo `boxes`."""
        boxes = boxes.astype(np.float64)
        sizes = boxes[:, 3:6] @ np.abs(self._axes) / self._metres**2
        return np.column_stack([self.move_back(boxes[:, :3]), sizes, wrap(boxes[:, 6] - self.yaw)])

    def move(self, xyz: Floats) -> Floats:
        """(N, 3) of the file -> float64."""
        return xyz @ self._matrix.T + self.shift

    def move_back(self, xyz: Floats) -> Floats:
        return (xyz - self.shift) @ self._matrix / self._metres**2

    def scene(self, name: str, scan: Scan, labels: Labels | None = None) -> Scene:
        labels = labels or Labels(np.empty((0, 7)), ())
        boxes = self.boxes(labels.boxes).astype(np.float32)
        return Scene(name, self.points(scan.xyz), scan.rgb, boxes, labels.names)

    @property
    def _matrix(self) -> Floats:
        return turn_matrix(self.yaw) @ self.level @ self._axes

    @property
    def _axes(self) -> Floats:
        return np.array(_UPRIGHT[self.up]) * self._metres

    @property
    def _metres(self) -> float:
        return METRES.get(self.units, 0) if isinstance(self.units, str) else self.units


def thinned(xyz: Floats, count: int = _SAMPLE) -> Floats:
    """Evenly spaced rows, between `count` and twice as many, for statistics of a large scan."""
    return xyz[:: max(1, len(xyz) // count)]


def trimmed_bounds(xyz: Floats) -> tuple[Floats, Floats]:
    """The percentiles 0.5 and 99.5 of each axis, since one stray point must not move a room."""
    ordered = np.sort(np.ascontiguousarray(xyz.T))  # several times quicker than `np.percentile`
    rank = 0.005 * (len(xyz) - 1)
    below, above = int(rank), math.ceil(rank)
    ends = [ordered[:, [i, -1 - i]].T.astype(np.float64) for i in (below, above)]
    low, high = ends[0] + (rank - below) * (ends[1] - ends[0])
    return low, high
