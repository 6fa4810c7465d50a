"""The codes in Numba. Each kernel also returns all its inputs' bits, or-ed, for the range check."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pcserialize import _reference
from pcserialize._tables import AXIS_DIGITS, DIGITS, LEVELS, STEP_BITS

Integers = NDArray[np.int64]

_BLOCK = 256
_decode = njit(_reference.decode)


@njit(cache=True, nogil=True)
def encode(
    cells: Integers, table: NDArray[np.int32], state: int, steps: int, codes: Integers
) -> int:
    """`cells` is flat. A block takes each step together, so that its lookups run side by side."""
    x, y, z = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    entries, seen = np.empty(_BLOCK, np.uint32), 0
    for start in range(0, len(codes), _BLOCK):
        given, own = cells[3 * start :], codes[start : start + _BLOCK]
        for i in range(len(own)):
            seen |= given[3 * i] | given[3 * i + 1] | given[3 * i + 2]
            x[i], y[i], z[i] = given[3 * i], given[3 * i + 1], given[3 * i + 2]
            entries[i], own[i] = state, 0
        for shift in range(LEVELS * (steps - 1), -1, -LEVELS):
            for i in range(len(own)):
                a, b = x[i] >> shift & AXIS_DIGITS, y[i] >> shift & AXIS_DIGITS
                digits = a << 2 * LEVELS | b << LEVELS | z[i] >> shift & AXIS_DIGITS
                entries[i] = entries[i] & ~DIGITS | digits
            for i in range(len(own)):
                entries[i] = table[entries[i]]
            for i in range(len(own)):
                own[i] = own[i] << STEP_BITS | entries[i] & DIGITS
    return seen


@njit(cache=True, nogil=True)
def decode(
    codes: Integers, table: NDArray[np.int32], state: int, steps: int, cells: Integers
) -> int:
    seen = 0
    for i in range(len(codes)):
        seen |= codes[i]
        cells[3 * i], cells[3 * i + 1], cells[3 * i + 2] = _decode(codes[i], table, state, steps)
    return seen
