"""Running the state machines, with operators alone: it works on integers, arrays and tensors."""

from typing import Any

from pcserialize._tables import AXIS_DIGITS, DIGITS, HEAD_SHIFT, LEVELS, STATE, STEP_BITS


def encode(x: Any, y: Any, z: Any, machine: Any) -> Any:
    head, table, levels, steps = machine
    top, mask = LEVELS * steps, (1 << levels) - 1
    entry = head[((x >> top & mask) << levels | y >> top & mask) << levels | z >> top & mask]
    code = entry >> HEAD_SHIFT
    for shift in range(top - LEVELS, -1, -LEVELS):
        a, b, c = x >> shift & AXIS_DIGITS, y >> shift & AXIS_DIGITS, z >> shift & AXIS_DIGITS
        entry = table[entry & STATE | a << 2 * LEVELS | b << LEVELS | c]
        code = code << STEP_BITS | entry & DIGITS
    return code


def decode(code: Any, machine: Any) -> tuple[Any, Any, Any]:
    head, table, levels, steps = machine
    entry, mask = head[code >> STEP_BITS * steps & len(head) - 1], (1 << levels) - 1
    digits = entry >> HEAD_SHIFT
    x, y, z = digits >> 2 * levels, digits >> levels & mask, digits & mask
    for shift in range(STEP_BITS * (steps - 1), -1, -STEP_BITS):
        entry = table[entry & STATE | code >> shift & DIGITS]
        x = x << LEVELS | entry >> 2 * LEVELS & AXIS_DIGITS
        y = y << LEVELS | entry >> LEVELS & AXIS_DIGITS
        z = z << LEVELS | entry & AXIS_DIGITS
    return x, y, z
