"""The innermost block of a matrix product whose rows are scattered in memory.

It is spelt out in LLVM's vectors, because no compiler keeps such a block in registers by itself.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
ROWS = 6
MAX_VECTORS = 4 if binding.get_host_cpu_features().get("avx512f") else 1
"""Six rows of this many vectors fill three quarters of the CPU's registers."""

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(64)


@intrinsic(prefer_literal=True)
def multiply_block(_: Any, a: Any, panel: Any, c: Any, depth: Any, vectors: Any) -> Any:
    """For each of six rows r, and each column n below `16 * vectors`:

        c[c_rows[first + r] + n] += sum over j of a[a_rows[first + r] + steps[j]] * panel[j, n]

    `a` is `(array, a_rows, steps)` and `c` is `(array, c_rows, first, end)`. Arrays are flat and
    indices int64. Rows from `end` on are read, but not written.
    """
    width = vectors.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointer(kind: Any, array: Any) -> Any:
            return context.make_array(kind)(context, builder, array).data

        def item(base: Any, index: Any) -> Any:
            return builder.load(builder.gep(base, [index]))

        def vector_at(base: Any, v: int) -> Any:
            return builder.bitcast(builder.gep(base, [_INT(v * LANES)]), _VECTOR.as_pointer())

        def spread(number: Any) -> Any:
            one = builder.insert_element(_VECTOR(ir.Undefined), number, _INT(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))

        a_data, a_rows, steps = map(pointer, a, cgutils.unpack_tuple(builder, values[0]))
        *c_arrays, first, end = cgutils.unpack_tuple(builder, values[2])
        c_data, c_rows = map(pointer, c, c_arrays)
        panel_data = pointer(panel, values[1])
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f32"
        )

        rows = [builder.add(first, _INT(r)) for r in range(ROWS)]
        starts = [builder.gep(a_data, [item(a_rows, row)]) for row in rows]
        zero = _VECTOR([0.0] * LANES)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(width)] for _ in rows]
        with cgutils.for_range(builder, values[3]) as loop:
            step = item(steps, loop.index)
            line = builder.gep(panel_data, [builder.mul(loop.index, _INT(width * LANES))])
            right = [builder.load(vector_at(line, v), align=4) for v in range(width)]
            for start, row_sums in zip(starts, sums, strict=True):
                left = spread(item(start, step))
                for factor, total in zip(right, row_sums, strict=True):
                    builder.store(builder.call(fma, [left, factor, builder.load(total)]), total)
        for row, row_sums in zip(rows, sums, strict=True):
            with builder.if_then(builder.icmp_signed("<", row, end), likely=True):
                line = builder.gep(c_data, [item(c_rows, row)])
                for v, total in enumerate(row_sums):
                    at = vector_at(line, v)
                    builder.store(
                        builder.fadd(builder.load(at, align=4), builder.load(total)), at, 4
                    )

    return types.void(a, panel, c, types.int64, vectors), generate
