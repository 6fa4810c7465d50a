"""Explicit vectors for Numba kernels.

LLVM's own vectoriser will not keep a block of state in registers across a loop, and it has no
vector `exp` or `log`. So kernels compute on *tiles*: a few rows of 16 floats, as plain values.
LLVM maps a row to whatever registers the CPU has. Arithmetic broadcasts numbers and single rows.

Loads and stores check no bounds, and need the array's last axis to be contiguous.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES = 16
REGISTER_ROWS = 16 if binding.get_host_cpu_features().get("avx512f") else 4
"""This many rows fill half of the CPU's registers."""

Floats = NDArray[np.float32]
Tile = Any

jit = njit(cache=True, nogil=True, error_model="numpy")

_INT = ir.IntType(32)
_ROW = ir.VectorType(ir.FloatType(), LANES)
_INT_ROW = ir.VectorType(_INT, LANES)


class _TileType(types.Type):  # type: ignore[misc]
    def __init__(self, rows: int) -> None:
        self.rows = rows
        super().__init__(f"Tile({rows})")


@register_model(_TileType)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: _TileType) -> None:
        super().__init__(manager, tile, ir.ArrayType(_ROW, tile.rows))


def _instruction(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Describe an intrinsic. `emit(builder, *values)` sees tiles as lists of rows, numbers as
    one row, and arrays as functions from an index to an address."""

    def unpack(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, _TileType):
            return [builder.extract_value(value, row) for row in range(kind.rows)]
        if isinstance(kind, types.Number):
            return [_spread(builder, context.cast(builder, value, kind, types.float32))]
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            return lambda index: cgutils.get_item_pointer(context, builder, kind, array, index)
        items = zip(cgutils.unpack_tuple(builder, value), kind, strict=True)
        return [context.cast(builder, item, given, types.intp) for item, given in items]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(signature.args, values, strict=True)
        out = emit(builder, *(unpack(context, builder, kind, value) for kind, value in given))
        return cgutils.pack_array(builder, out) if isinstance(result, _TileType) else out

    return result(*arguments), generate


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INT_ROW, lanes))


def _spread(builder: Any, number: Any) -> Any:
    row = builder.insert_element(ir.Constant(_ROW, ir.Undefined), number, _INT(0))
    return _shuffle(builder, row, row, [0] * LANES)


def _call(builder: Any, name: str, *rows: Any) -> Any:
    kind = ir.FunctionType(_ROW, [_ROW] * len(rows))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, rows)


def _row_address(builder: Any, address: Any, index: list[Any], row: int) -> Any:
    if row:
        index = [*index[:-2], builder.add(index[-2], index[-2].type(row)), index[-1]]
    return builder.bitcast(address(index), _ROW.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, rows: Any) -> Any:
    """`array[..., i : i + rows, j : j + 16]` for `index = (..., i, j)`."""

    def emit(builder: Any, address: Any, start: Any, _: Any) -> Any:
        each = range(rows.literal_value)
        return [builder.load(_row_address(builder, address, start, r), align=4) for r in each]

    return _instruction(_TileType(rows.literal_value), (array, index, rows), emit)


@intrinsic
def store(_: Any, array: Any, index: Any, tile: Any) -> Any:
    """The reverse of `load`."""

    def emit(builder: Any, address: Any, start: Any, rows: Any) -> None:
        for r, row in enumerate(rows):
            builder.store(row, _row_address(builder, address, start, r), align=4)

    return _instruction(types.void, (array, index, tile), emit)


@intrinsic(prefer_literal=True)
def splat(_: Any, array: Any, index: Any, rows: Any) -> Any:
    """Row r repeats `array[..., j + r]` in every lane, for `index = (..., j)`."""

    def emit(builder: Any, address: Any, start: Any, _: Any) -> Any:
        first, each = address(start), range(rows.literal_value)
        return [_spread(builder, builder.load(builder.gep(first, [_INT(r)]))) for r in each]

    return _instruction(_TileType(rows.literal_value), (array, index, rows), emit)


@intrinsic(prefer_literal=True)
def zeros(_: Any, rows: Any) -> Any:
    count = rows.literal_value
    return _instruction(_TileType(count), (rows,), lambda *_: [_ROW([0.0] * LANES)] * count)


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """Swap the rows and lanes of a square tile."""

    def emit(builder: Any, rows: Any) -> Any:
        half = LANES // 2
        zips = [[h + i // 2 + i % 2 * LANES for i in range(LANES)] for h in (0, half)]
        for _ in range(int(math.log2(LANES))):
            rows = [
                _shuffle(builder, rows[r], rows[r + half], z) for r in range(half) for z in zips
            ]
        return rows

    return _instruction(tile, (tile,), emit)


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    """The sum of the rows of `a * b`, as one row."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        sums = [builder.fmul(left[r], right[r]) for r in range(2)]  # two chains hide the latency
        for r in range(2, len(left)):
            sums[r % 2] = _call(builder, "fmuladd", left[r], right[r], sums[r % 2])
        return [builder.fadd(*sums)]

    return _instruction(_TileType(1), (a, b), emit)


@intrinsic
def total(_: Any, row: Any) -> Any:
    """The sum of the lanes of one row."""

    def emit(builder: Any, rows: Any) -> Any:
        def fold(v: Any, by: int) -> Any:
            return builder.fadd(v, _shuffle(builder, v, v, [i ^ by for i in range(LANES)]))

        return builder.extract_element(reduce(fold, (8, 4, 2, 1), rows[0]), _INT(0))

    return _instruction(types.float32, (row,), emit)


@intrinsic
def totals(_: Any, tile: Any) -> Any:
    """One row, whose first lanes are the totals of a tile's rows. Those number a power of two."""

    def emit(builder: Any, rows: Any) -> Any:
        for _ in range(int(math.log2(LANES))):
            pairs = zip(rows[::2], rows[1::2] or rows, strict=True)
            evens, odds = (list(range(first, 2 * LANES, 2)) for first in (0, 1))
            rows = [
                builder.fadd(_shuffle(builder, *pair, evens), _shuffle(builder, *pair, odds))
                for pair in pairs
            ]
        return rows

    return _instruction(_TileType(1), (tile,), emit)


@intrinsic
def any_nonzero(_: Any, row: Any) -> Any:
    def emit(builder: Any, rows: Any) -> Any:
        lanes = builder.fcmp_unordered("!=", rows[0], _ROW([0.0] * LANES))
        bits = builder.bitcast(lanes, ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _instruction(types.boolean, (row,), emit)


def _lanewise(emit: Callable[..., Any]) -> Any:
    """Make an intrinsic that applies `emit(builder, *rows)` to each row of its arguments."""

    def describe(*arguments: Any) -> Any:
        rows = max(getattr(kind, "rows", 1) for kind in arguments)

        def each(builder: Any, *tiles: Any) -> Any:
            return [emit(builder, *(tile[r % len(tile)] for tile in tiles)) for r in range(rows)]

        return _instruction(_TileType(rows), arguments, each)

    by_count = (
        lambda context, a: describe(a),
        lambda context, a, b: describe(a, b),
        lambda context, a, b, c: describe(a, b, c),
        lambda context, a, b, c, d: describe(a, b, c, d),
    )
    return intrinsic(by_count[emit.__code__.co_argcount - 2])


def _define(symbol: Any, emit: Callable[..., Any]) -> None:
    apply = _lanewise(emit)

    @overload(symbol)
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba wants the lambda's exact signature
        if isinstance(a, _TileType) or isinstance(b, _TileType):
            return lambda a, b: apply(a, b)
        return None


_define(operator.add, lambda ir, a, b: ir.fadd(a, b))
_define(operator.sub, lambda ir, a, b: ir.fsub(a, b))
_define(operator.mul, lambda ir, a, b: ir.fmul(a, b))
_define(operator.truediv, lambda ir, a, b: ir.fdiv(a, b))

fma = _lanewise(lambda ir, a, b, c: _call(ir, "fmuladd", a, b, c))
sqrt = _lanewise(lambda ir, a: _call(ir, "sqrt", a))
absolute = _lanewise(lambda ir, a: _call(ir, "fabs", a))
copysign = _lanewise(lambda ir, a, b: _call(ir, "copysign", a, b))
if_less = _lanewise(lambda ir, a, b, yes, no: ir.select(ir.fcmp_ordered("<", a, b), yes, no))
at_least = _lanewise(lambda ir, a, low: ir.select(ir.fcmp_ordered("<", a, low), low, a))
at_most = _lanewise(lambda ir, a, high: ir.select(ir.fcmp_ordered(">", a, high), high, a))


def _ints(value: int) -> Any:
    return _INT_ROW([value] * LANES)


def _emit_power_of_two(builder: Any, rounded: Any) -> Any:
    bits = builder.add(builder.bitcast(rounded, _INT_ROW), _ints(127))
    return builder.bitcast(builder.shl(bits, _ints(23)), _ROW)


def _emit_exponent(builder: Any, row: Any) -> Any:
    """The integer e for which `row / 2**e` lies within a factor of root 2 from 1."""
    bits = builder.sub(builder.bitcast(row, _INT_ROW), _ints(0x3F3504F3))
    return builder.sitofp(builder.ashr(bits, _ints(23)), _ROW)


_ROUNDER = 1.5 * 2**23  # adding it rounds a float to an integer, and leaves that in the low bits
_power_of_two = _lanewise(_emit_power_of_two)
_exponent = _lanewise(_emit_exponent)

inline = njit(forceinline=True, error_model="numpy")


@inline
def exp(x: Tile) -> Tile:
    """For x <= 0, to 2e-7. Below -60 it gives 0, which keeps slow denormal numbers away."""
    rounded = fma(x, 1.4426950408889634, _ROUNDER)
    n = rounded - _ROUNDER
    r = fma(n, 2.12194440e-4, fma(n, -0.693359375, x))  # x - n ln 2, in two exact halves
    series = fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 0.5)
    return if_less(x, -60.0, 0.0, fma(fma(series, r, 1.0), r, 1.0) * _power_of_two(rounded))


@inline
def log1p(x: Tile) -> Tile:
    """For x from -0.3 to 1, to 2e-7 of the result however small: twice an inverse tanh."""
    s = x / (x + 2.0)
    q = s * s
    series = fma(fma(fma(fma(q, 2 / 13, 2 / 11), q, 2 / 9), q, 2 / 7), q, 2 / 5)
    return fma(fma(series, q, 2 / 3), q, 2.0) * s


@inline
def log2(x: Tile) -> Tile:
    """For x >= 1."""
    exponent = _exponent(x)
    return fma(
        log1p(fma(x, _power_of_two(_ROUNDER - exponent), -1.0)), 1.4426950408889634, exponent
    )


@inline
def add_to(array: Floats, index: Any, row: Tile) -> None:
    store(array, index, load(array, index, 1) + row)
