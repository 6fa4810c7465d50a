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
"""Octree levels a step. At three, a table is as small as a CPU's first cache."""
STEP_BITS = 3 * LEVELS
AXIS_DIGITS, DIGITS = (1 << LEVELS) - 1, (1 << STEP_BITS) - 1

Curve = Literal["hilbert", "zorder"]


class _Pose(NamedTuple):
    axes: tuple[int, ...]
    mirrored: tuple[int, ...]
    backwards: int


class Machine(NamedTuple):
    """`table[state + digits]` is `next state + new digits`; states are multiples of 512."""

    encode: NDArray[np.int32]
    decode: NDArray[np.int32]
    starts: tuple[int, ...]
    """The first state, by the number of empty levels that pad a code to whole steps."""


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
def machine(curve: Curve) -> Machine:
    """Build the tables by exploring every pose that the curve reaches."""
    poses = [_Pose((0, 1, 2), (0, 0, 0), 0)]
    moves = []
    for pose in poses:  # grows as it goes
        for octant in range(8):
            child, rank = _descend(pose, octant) if curve == "hilbert" else (pose, octant)
            if child not in poses:
                poses.append(child)
            moves.append((poses.index(child), rank))
    children, ranks = np.array(moves, np.int32).T.reshape(2, -1, 8)

    first, digits = np.indices((len(poses), 1 << STEP_BITS), np.int32)
    state, code = first, np.zeros_like(digits)
    for level in reversed(range(LEVELS)):
        x, y, z = (digits >> LEVELS * axis + level & 1 for axis in (2, 1, 0))
        octants = x << 2 | y << 1 | z
        state, code = children[state, octants], code << 3 | ranks[state, octants]
    encode = state << STEP_BITS | code
    decode = np.empty_like(encode)
    decode[first, code] = state << STEP_BITS | digits

    # An empty level only rotates the axes, so three of them lead back to the first pose.
    once = int(children[0, 0])
    twice = int(children[once, 0])
    return Machine(encode.ravel(), decode.ravel(), (0, twice << STEP_BITS, once << STEP_BITS))
