"""Positions along space-filling curves, for cells of a 3D grid."""

import math
from functools import cache
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from pcserialize import _bits
from pcserialize._arrays import Array, on_host, require
from pcserialize._tables import LEVELS, machine

MAX_BITS = 21
"""The most bits an axis: three times as many fill a non-negative int64."""


def zorder_encode(cells: Array, bits: int) -> Array:
    """Turn (..., 3) integers in [0, 2**bits) into (...) int64 codes. x is the highest axis."""
    if cells.ndim == 0 or cells.shape[-1] != 3:
        raise ValueError(f"cells must have shape (..., 3), not {tuple(cells.shape)}")
    cells = _checked(cells, "cells", bits, axes=1)
    if not on_host(cells):
        return _bits.interleave(cells[..., 0], cells[..., 1], cells[..., 2])
    codes = _bits.interleave_rows(np.ascontiguousarray(cells).reshape(-1, 3))
    return _like(cells, codes.reshape(cells.shape[:-1]))


def zorder_decode(codes: Array, bits: int) -> Array:
    """Undo `zorder_encode`: (...) codes in [0, 8**bits) become (..., 3) int64 cells."""
    return _cells(_checked(codes, "codes", bits, axes=3))


def hilbert_encode(cells: Array, bits: int) -> Array:
    """Turn (..., 3) integers in [0, 2**bits) into (...) int64 codes on Skilling's Hilbert curve.

    Cells with consecutive codes share a face. Adding three to `bits` changes no code.
    """
    return _rewrite(zorder_encode(cells, bits), bits, "encode")


def hilbert_decode(codes: Array, bits: int) -> Array:
    """Undo `hilbert_encode`: (...) codes in [0, 8**bits) become (..., 3) int64 cells."""
    return _cells(_rewrite(_checked(codes, "codes", bits, axes=3), bits, "decode"))


def _checked(values: Array, name: str, bits: int, axes: int) -> Array:
    if not 1 <= bits <= MAX_BITS:
        raise ValueError(f"bits must be from 1 to {MAX_BITS}, not {bits}")
    xp = array_namespace(values)
    if not xp.isdtype(values.dtype, "integral"):
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    values = xp.astype(values, xp.int64, copy=False)
    if math.prod(values.shape):
        limit = (1 << axes * bits) - 1
        fits = (values.min() >= 0) & (values.max() <= limit)
        require(fits, f"{name} must be from 0 to {limit} with {bits} bits an axis")
    return values


def _cells(zorder: Array) -> Array:
    return array_namespace(zorder).stack(_bits.deinterleave(zorder), axis=-1)


def _rewrite(codes: Array, bits: int, direction: str) -> Array:
    start, steps = machine().starts[-bits % LEVELS], math.ceil(bits / LEVELS)
    if not on_host(codes):
        table = _table_on(array_namespace(codes), codes.device, direction)
        return _bits.rewrite(codes, table, start, steps)
    table = getattr(machine(), direction)
    result = _bits.rewrite_each(np.asarray(codes).ravel(), table, start, steps)
    return _like(codes, result.reshape(codes.shape))


@cache
def _table_on(xp: Any, device: Any, direction: str) -> Any:
    return xp.asarray(getattr(machine(), direction), dtype=xp.int64, device=device)


def _like(given: Array, result: Any) -> Array:
    return array_namespace(given).asarray(result, device=given.device)
