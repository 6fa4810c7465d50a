"""What differs between NumPy arrays and tensors. torch is never imported unless one is given."""

from typing import Any, TypeVar

from array_api_compat import is_numpy_array

Array = TypeVar("Array", bound=Any)
"""A NumPy array, or a tensor on any device. Results are of the same kind, on the same device."""


def on_host(array: Any) -> bool:
    return is_numpy_array(array) or array.device.type == "cpu"


def require(condition: Any, message: str) -> None:
    """Raise unless the one-element `condition` holds, without waiting for an accelerator."""
    if not hasattr(condition, "is_cpu") or condition.is_cpu:
        if not condition:
            raise ValueError(message)
    else:
        import torch

        torch._assert_async(condition, message)
