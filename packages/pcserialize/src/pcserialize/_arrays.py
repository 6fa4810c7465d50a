"""What differs between NumPy arrays and tensors. torch is never imported unless one is given.

Throughout, an `Array` is either, on any device. Results are of the same kind, on the same device.
"""

import sys
from typing import Any

import numpy as np


def is_tensor(array: Any) -> bool:
    return not isinstance(array, (np.ndarray, np.generic))  # Dynamo cannot trace a union


def namespace(array: Any) -> Any:
    """numpy or torch, for the functions that they share."""
    return sys.modules["torch"] if is_tensor(array) else np


def is_traced(array: Any) -> bool:
    """Whether torch.compile or torch.export is at work. Then the values are not known."""
    return is_tensor(array) and namespace(array).compiler.is_compiling()


def device_type(array: Any) -> str:
    return array.device.type if is_tensor(array) else "cpu"


def is_integral(array: Any) -> bool:
    return "int" in str(array.dtype)


def cast[Array: Any](array: Array, dtype: Any) -> Array:
    return array.to(dtype) if is_tensor(array) else array.astype(dtype, copy=False)


def take_rows[Array: Any](array: Array, rows: Array) -> Array:
    return array.index_select(0, rows) if is_tensor(array) else array.take(rows, 0)


def require(condition: Any, message: str) -> None:
    """Raise unless the one-element `condition` holds, without waiting for an accelerator."""
    if device_type(condition) != "cpu" or is_traced(condition):
        namespace(condition)._assert_async(condition, message)
    elif not condition:
        raise ValueError(message)
