"""The curves as state machines, which turn three bits of each axis into nine of the code.

Going down an octree, Skilling's Hilbert curve visits a cell's eight children in an order that
depends only on how the cell is turned and mirrored. That pose is the machine's state. Z-order has
only one.
"""

from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

LEVELS = 3
"""Octree levels a step. At three, a table is about as small as a CPU's first cache."""
STEP_BITS = 3 * LEVELS
AXIS_DIGITS, DIGITS = (1 << LEVELS) - 1, (1 << STEP_BITS) - 1
HEAD_SHIFT = 16
STATE = (1 << HEAD_SHIFT) - 1 - DIGITS

Curve = Literal["hilbert", "zorder"]


class _Pose(NamedTuple):
    axes: tuple[int, ...]
    mirrored: tuple[int, ...]
    backwards: int


class Machine(NamedTuple):
    """A code's highest `levels` take one step through `head`, and the rest `steps` through `table`.

    `table[state + digits]` is `next state + new digits`; states are multiples of 512.
    `head[digits]` is `new digits << 16 | first state`.
    """

    head: NDArray[np.int32]
    table: NDArray[np.int32]
    levels: int
    steps: int


def _descend(pose: _Pose, octant: int) -> tuple[_Pose, int]:
    """Return the pose of one child of a cell, and the child's rank along the curve."""
    axes, mirrored = list(pose.axes), list(pose.mirrored)
    bits = [(octant >> (2 - axis) & 1) ^ flip for axis, flip in zip(axes, mirrored, strict=True)]
    rank, gray = 0, pose.backwards
    for i, bit in enumerate(bits):
        gray ^= bit
        rank = rank << 1 | gray
        if bit:
            mirrored[0] ^= 1
        else:
            axes[0], axes[i] = axes[i], axes[0]
            mirrored[0], mirrored[i] = mirrored[i], mirrored[0]
    return _Pose(tuple(axes), tuple(mirrored), gray), rank


@cache
def _moves(curve: Curve) -> NDArray[np.int32]:
    """(2, poses, 8): each child's pose and rank, for every pose that the curve reaches."""
    poses = [_Pose((0, 1, 2), (0, 0, 0), 0)]
    moves = []
    for pose in poses:  # grows as it goes
        for octant in range(8):
            child, rank = _descend(pose, octant) if curve == "hilbert" else (pose, octant)
            if child not in poses:
                poses.append(child)
            moves.append((poses.index(child), rank))
    return np.array(moves, np.int32).T.reshape(2, -1, 8)


@cache
def _step(curve: Curve, encodes: bool, levels: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Two of (poses, 8**levels): the next state and the new digits."""
    children, ranks = _moves(curve)
    pose, digits = np.indices((len(children), 8**levels), np.int32)
    code = np.zeros_like(digits)
    for level in reversed(range(levels)):
        x, y, z = (digits >> levels * axis + level & 1 for axis in (2, 1, 0))
        octants = x << 2 | y << 1 | z
        pose, code = children[pose, octants], code << 3 | ranks[pose, octants]
    if not encodes:
        code = code.argsort(1).astype(np.int32)
        pose = np.take_along_axis(pose, code, 1)
    return pose << STEP_BITS, code


@cache
def machine(curve: Curve, encodes: bool, bits: int) -> Machine:
    """The head has only one state, so it can take a fourth level, and save a step."""
    steps = max(0, bits - 2) // LEVELS
    levels = bits - LEVELS * steps
    states, digits = _step(curve, encodes, levels)
    table = np.bitwise_or(*_step(curve, encodes, LEVELS)).ravel()
    return Machine(digits[0] << HEAD_SHIFT | states[0], table, levels, steps)
