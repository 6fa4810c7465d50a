"""Which implementation of an operator runs."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, get_args

import torch
from torch import Tensor

Kernel = Literal["reference", "numba", "triton"]

_BY_DEVICE: dict[str, Kernel] = {"cpu": "numba", "cuda": "triton"}
_forced: Kernel | None = None


@contextmanager
def use_kernel(name: Kernel) -> Iterator[None]:
    """Run this package's operators on the named implementation, in place of the device's own.

    "reference" is plain PyTorch: slow, but it runs on any device.
    The choice holds for the whole process, and a backward pass follows its forward pass.
    """
    global _forced
    if name not in get_args(Kernel):
        raise ValueError(f"the kernel must be one of {', '.join(get_args(Kernel))}, not {name!r}")
    before, _forced = _forced, name
    try:
        yield
    finally:
        _forced = before


def kernel_for(tensor: Tensor) -> Kernel:
    if _forced is not None:
        return _forced
    if tensor.device.type not in _BY_DEVICE:
        warnings.warn(
            f"pcbackbones has no kernel for {tensor.device.type}, so it runs its references in "
            "plain PyTorch. That is slow, and untested on this device",
            stacklevel=1,
        )
    return _BY_DEVICE.get(tensor.device.type, "reference")


def operator(name: str) -> Callable[[Callable[..., Any]], Any]:
    """Like `torch.library.custom_op`, whose first call would spend seconds importing a compiler."""

    def register(function: Callable[..., Any]) -> Any:
        schema = torch.library.infer_schema(function, mutates_args=())
        torch.library.define(f"pcbackbones::{name}", schema, tags=torch.Tag.pt2_compliant_tag)
        torch.library.impl(f"pcbackbones::{name}", "default", function)
        return getattr(torch.ops.pcbackbones, name).default

    return register


def load(operator: str, kernel: str) -> ModuleType:
    """Import a kernel when it is first needed: macOS and Windows have no Triton."""
    return import_module(f"pcbackbones.ops.{operator}.{'cpu' if kernel == 'numba' else 'gpu'}")
