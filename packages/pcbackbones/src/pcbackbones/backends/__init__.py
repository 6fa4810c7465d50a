"""Other people's CUDA packages, in place of our kernels. None is imported unless it is named."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Literal

Backend = Literal["spconv", "pointnet2-ops"]

_INSTALL = {
    "spconv": "pcbackbones[spconv]",
    "pointnet2-ops": "pointnet2_ops_lib from github.com/erikwijmans/Pointnet2_PyTorch, with nvcc",
}
_active: dict[str, ModuleType] = {}


@contextmanager
def use_backend(name: Backend) -> Iterator[None]:
    """Run sparse convolutions on spconv, or sampling and ball queries on pointnet2-ops."""
    global _active
    if name not in _INSTALL:
        raise ValueError(f"the backend must be one of {', '.join(_INSTALL)}, not {name!r}")
    try:
        module = import_module(f"{__name__}.on_{name.replace('-', '_')}")
    except ImportError as error:
        raise ImportError(
            f"{name} cannot be imported ({error}). Install {_INSTALL[name]}"
        ) from error
    before, _active = _active, _active | {name: module}
    try:
        yield
    finally:
        _active = before


def active(name: Backend) -> ModuleType | None:
    return _active.get(name)
