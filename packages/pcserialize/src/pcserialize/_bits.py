"""The bit arithmetic, written with operators alone.

So one text serves twice: Numba compiles it for single integers on the CPU, and on any other
device it runs as it stands on whole int64 tensors.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import NDArray

from pcserialize._tables import STEP_BITS

_DIGITS = (1 << STEP_BITS) - 1


@register_jitable
def _spread(value: Any) -> Any:
    """Move bit i of a 21-bit value to bit 3i."""
    value = (value | value << 32) & 0x001F00000000FFFF
    value = (value | value << 16) & 0x001F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


def _collect(value: Any) -> Any:
    """Undo `_spread`."""
    value = value & 0x1249249249249249
    value = (value | value >> 2) & 0x10C30C30C30C30C3
    value = (value | value >> 4) & 0x100F00F00F00F00F
    value = (value | value >> 8) & 0x001F0000FF0000FF
    value = (value | value >> 16) & 0x001F00000000FFFF
    return (value | value >> 32) & 0x1FFFFF


@register_jitable
def interleave(x: Any, y: Any, z: Any) -> Any:
    return _spread(x) << 2 | _spread(y) << 1 | _spread(z)


def deinterleave(code: Any) -> tuple[Any, Any, Any]:
    return _collect(code >> 2), _collect(code >> 1), _collect(code)


@register_jitable
def rewrite(code: Any, table: Any, state: Any, steps: int) -> Any:
    """Run a code through the state machine `table`, from its highest digits down."""
    result = code & 0
    for step in range(steps - 1, -1, -1):
        entry = table[state | code >> STEP_BITS * step & _DIGITS]
        result = result << STEP_BITS | entry & _DIGITS
        state = entry & ~_DIGITS
    return result


@njit(cache=True, nogil=True)
def interleave_rows(cells: NDArray[np.int64]) -> NDArray[np.int64]:
    flat = cells.ravel()  # a stride that the compiler knows lets it vectorise
    codes = np.empty(len(cells), np.int64)
    for i in range(len(codes)):
        codes[i] = interleave(flat[3 * i], flat[3 * i + 1], flat[3 * i + 2])
    return codes


@njit(cache=True, nogil=True)
def rewrite_each(
    codes: NDArray[np.int64], table: NDArray[np.int32], state: int, steps: int
) -> NDArray[np.int64]:
    result = np.empty_like(codes)
    for i in range(len(codes)):
        result[i] = rewrite(codes[i], table, state, steps)
    return result
