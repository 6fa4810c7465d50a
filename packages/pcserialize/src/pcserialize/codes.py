"""Positions along space-filling curves, for cells of a 3D grid."""

from functools import cache
from typing import Any

import numpy as np

from pcserialize import _reference
from pcserialize._arrays import cast, device_type, is_integral, is_traced, namespace, require
from pcserialize._tables import Curve, machine

MAX_BITS = 21
"""The most bits an axis: three times as many fill a non-negative int64."""


def zorder_encode[Array: Any](cells: Array, bits: int) -> Array:
    """Turn (..., 3) integers in [0, 2**bits) into (...) int64 codes. x is the highest axis."""
    return encode(cells, bits, "zorder")


def zorder_decode[Array: Any](codes: Array, bits: int) -> Array:
    """Undo `zorder_encode`: (...) codes in [0, 8**bits) become (..., 3) int64 cells."""
    return _translate(codes, bits, "zorder", encodes=False)


def hilbert_encode[Array: Any](cells: Array, bits: int) -> Array:
    """Turn (..., 3) integers in [0, 2**bits) into (...) int64 codes on Skilling's Hilbert curve.

    Cells with consecutive codes share a face. Adding three to `bits` changes no code.
    """
    return encode(cells, bits, "hilbert")


def hilbert_decode[Array: Any](codes: Array, bits: int) -> Array:
    """Undo `hilbert_encode`: (...) codes in [0, 8**bits) become (..., 3) int64 cells."""
    return _translate(codes, bits, "hilbert", encodes=False)


def encode[Array: Any](cells: Array, bits: int, curve: Curve) -> Array:
    if cells.ndim == 0 or cells.shape[-1] != 3:
        raise ValueError(f"cells must have shape (..., 3), not {tuple(cells.shape)}")
    return _translate(cells, bits, curve, encodes=True)


def _translate[Array: Any](values: Array, bits: int, curve: Curve, encodes: bool) -> Array:
    name, width = ("cells", bits) if encodes else ("codes", 3 * bits)
    if not 1 <= bits <= MAX_BITS:
        raise ValueError(f"bits must be from 1 to {MAX_BITS}, not {bits}")
    if not is_integral(values):
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    xp = namespace(values)
    values = cast(values, xp.int64)
    complaint = f"{name} must be from 0 to {(1 << width) - 1} with {bits} bits an axis"

    if device_type(values) == "cpu" and not is_traced(values):
        from pcserialize import _cpu

        out = np.empty(values.shape[:-1] if encodes else (*values.shape, 3), np.int64)
        kernel, given = _cpu.encode if encodes else _cpu.decode, np.asarray(values).ravel()
        if kernel(given, machine(curve, encodes, bits), out.reshape(-1)) >> width:
            raise ValueError(complaint)
        return xp.asarray(out, device=values.device)

    require(~(values >> width).any(), complaint)
    if is_traced(values):
        from pcserialize._traced import machine_on

        tables = machine_on(values.device, curve, encodes, bits)
    else:
        tables = _machine_on(xp, values.device, curve, encodes, bits)
    if not encodes:
        return xp.stack(_reference.decode(values, tables), -1)
    if device_type(values) != "cuda" or is_traced(values):
        return _reference.encode(values[..., 0], values[..., 1], values[..., 2], tables)
    from pcserialize import _gpu

    return _gpu.encode(values, *tables)


@cache
def _machine_on(torch: Any, device: Any, curve: Curve, encodes: bool, bits: int) -> tuple[Any, ...]:
    head, table, *counts = machine(curve, encodes, bits)
    return *(torch.asarray(part).to(device, torch.int64) for part in (head, table)), *counts
