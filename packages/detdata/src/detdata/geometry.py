"""The little box geometry that data needs, in NumPy."""

import hashlib

import numpy as np
from numpy.typing import NDArray

from detdata.records import Floats


def turn_matrix(yaw: float) -> Floats:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def wrap(yaw: Floats) -> Floats:
    """Into [-pi, pi). Angles already there stay exactly as they are."""
    return yaw - 2 * np.pi * np.floor(yaw / (2 * np.pi) + 0.5)


def hulls(boxes: Floats) -> Floats:
    """(n, 7): the upright box around each."""
    cos, sin = np.abs(np.cos(boxes[:, 6:])), np.abs(np.sin(boxes[:, 6:]))
    footprint = boxes[:, 3:5] * cos + boxes[:, 4:2:-1] * sin
    return np.concatenate([boxes[:, :3], footprint, boxes[:, 5:6], np.zeros_like(cos)], 1)


def lengthwise(boxes: Floats) -> Floats:
    """(n, 7): the same boxes with dx the longer side, and the yaw within a right angle of 0."""
    across = boxes[:, 3] < boxes[:, 4]
    turned = boxes.copy()
    turned[across, 3:5] = boxes[across, 4:2:-1]
    turned[:, 6] = wrap(2 * boxes[:, 6] + np.pi * across) / 2
    return turned


def inside(xyz: Floats, box: Floats, margin: float = 1e-5) -> NDArray[np.bool_]:
    """(N,): whether one box holds each point. The margin keeps points that lie on its faces."""
    local = np.abs((xyz - box[:3]) @ turn_matrix(box[6]))
    half = box[3:6] / 2 + margin
    return (local[:, 0] <= half[0]) & (local[:, 1] <= half[1]) & (local[:, 2] <= half[2])


def levelling_matrix(up: Floats) -> Floats:
    """The least rotation that takes a unit vector, of the upper half, to z."""
    x, y, z = up
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)


def shape_digest(xyz: Floats) -> str:
    """The same for the same points in any order, file format or place."""
    columns = (column.astype(np.float64) for column in xyz.T)
    marks = [f"{mark:.3g}" for column in columns for mark in (np.ptp(column), column.std())]
    return hashlib.sha256(f"{len(xyz)} {marks}".encode()).hexdigest()[:16]
