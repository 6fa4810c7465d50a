"""Hilbert and Z-order codes, and point clouds ordered by them."""

from pcserialize.codes import MAX_BITS, hilbert_decode, hilbert_encode, zorder_decode, zorder_encode
from pcserialize.ordering import AXIS_ORDERS, Ordering, serialize

__all__ = [
    "AXIS_ORDERS",
    "MAX_BITS",
    "Ordering",
    "hilbert_decode",
    "hilbert_encode",
    "serialize",
    "zorder_decode",
    "zorder_encode",
]
