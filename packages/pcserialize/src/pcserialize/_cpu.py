"""The codes in Numba. Each kernel also returns all its inputs' bits, or-ed, for the range check."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from pcserialize import _reference
from pcserialize._tables import DIGITS, HEAD_SHIFT, LEVELS, STATE, STEP_BITS, Machine

Integers = NDArray[np.int64]

_BLOCK = 256
_decode = njit(_reference.decode)


@njit(forceinline=True)
def _digits(x: int, y: int, z: int, shift: int, levels: int) -> int:
    """The masks on the shifts let the compiler keep to 32 bits."""
    shift, levels, mask = shift & 31, levels & 7, (1 << levels) - 1
    return ((x >> shift & mask) << levels | y >> shift & mask) << levels | z >> shift & mask


@njit(cache=True, nogil=True)
def encode(cells: Integers, machine: Machine, codes: Integers) -> int:
    """`cells` is flat. A block takes each step together, so that its lookups run side by side."""
    head, table, levels, steps = machine
    x, y, z = np.zeros(_BLOCK, np.uint32), np.zeros(_BLOCK, np.uint32), np.zeros(_BLOCK, np.uint32)
    entries, keys, seen = np.zeros(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32), 0
    for start in range(0, len(codes), _BLOCK):
        given, own = cells[3 * start :], codes[start : start + _BLOCK]
        for i in range(len(own)):
            seen |= given[3 * i] | given[3 * i + 1] | given[3 * i + 2]
            x[i], y[i], z[i] = given[3 * i], given[3 * i + 1], given[3 * i + 2]
        for i in range(_BLOCK):
            keys[i] = _digits(x[i], y[i], z[i], LEVELS * steps, levels)
        for i in range(_BLOCK):
            entries[i] = head[keys[i]]
        for i in range(len(own)):
            own[i] = entries[i] >> HEAD_SHIFT
        for shift in range(LEVELS * (steps - 1), -1, -LEVELS):
            for i in range(_BLOCK):
                keys[i] = entries[i] & STATE | _digits(x[i], y[i], z[i], shift, LEVELS)
            for i in range(_BLOCK):
                entries[i] = table[keys[i]]
            for i in range(len(own)):
                own[i] = own[i] << STEP_BITS | entries[i] & DIGITS
    return seen


@njit(cache=True, nogil=True)
def decode(codes: Integers, machine: Machine, cells: Integers) -> int:
    seen = 0
    for i in range(len(codes)):
        seen |= codes[i]
        cells[3 * i], cells[3 * i + 1], cells[3 * i + 2] = _decode(codes[i], machine)
    return seen
