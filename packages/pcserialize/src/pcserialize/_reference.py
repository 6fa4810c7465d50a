"""Running the state machines, with operators alone: it works on integers, arrays and tensors."""

from typing import Any

from pcserialize._tables import AXIS_DIGITS, DIGITS, LEVELS, STEP_BITS


def encode(x: Any, y: Any, z: Any, table: Any, state: Any, steps: int) -> Any:
    code = x & 0
    for shift in range(LEVELS * (steps - 1), -1, -LEVELS):
        a, b, c = x >> shift & AXIS_DIGITS, y >> shift & AXIS_DIGITS, z >> shift & AXIS_DIGITS
        entry = table[state | a << 2 * LEVELS | b << LEVELS | c]
        code, state = code << STEP_BITS | entry & DIGITS, entry & ~DIGITS
    return code


def decode(code: Any, table: Any, state: Any, steps: int) -> tuple[Any, Any, Any]:
    x = y = z = code & 0
    for shift in range(STEP_BITS * (steps - 1), -1, -STEP_BITS):
        entry = table[state | code >> shift & DIGITS]
        x = x << LEVELS | entry >> 2 * LEVELS & AXIS_DIGITS
        y = y << LEVELS | entry >> LEVELS & AXIS_DIGITS
        z, state = z << LEVELS | entry & AXIS_DIGITS, entry & ~DIGITS
    return x, y, z
