"""Where a command runs. None of this is saved with a model."""

import os
import shutil
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from dest3d.errors import UsageError

Backend = Literal["spconv", "pointnet2-ops", "mamba-ssm"]
Precision = Literal["float32", "tf32", "bf16"]


@dataclass(frozen=True, kw_only=True)
class Device:
    device: str = "auto"
    """cpu, cuda, or auto for an NVIDIA GPU if there is one. Others, such as mps, are untested."""
    backends: tuple[Backend, ...] = ()
    """Other packages' kernels to use in place of ours."""

    def accelerator(self, devices: int = 1) -> str:
        """The kind of device to run on, once it is known to work."""
        import torch

        kind = self.device.lower()
        if kind == "auto":
            kind = "cuda" if torch.cuda.is_available() else "cpu"
        if kind != "cuda" and {"pointnet2-ops", "mamba-ssm"} & set(self.backends):
            raise UsageError("pointnet2-ops and mamba-ssm run only on a GPU. Leave out --backends")
        if kind == "cpu":
            return kind
        present = torch.accelerator.current_accelerator(check_available=True)
        if present is None or present.type != kind:
            choices = "cpu" if present is None else f"cpu or {present.type}"
            raise UsageError(
                f"torch finds no {self.device} device. Check the driver, or give --device {choices}"
            )
        if devices > (count := torch.accelerator.device_count()):
            raise UsageError(f"There are {count} GPUs here. Lower --devices")
        if kind == "cuda":
            require_triton_tools()
        return kind


@dataclass(frozen=True, kw_only=True)
class Inference(Device):
    precision: Precision = "float32"
    """tf32 and bf16 keep about three digits of a product. They are for an NVIDIA GPU from 2020 or
    later, and bf16 also for a CPU with AMX or AVX-512 BF16."""


@dataclass(frozen=True, kw_only=True)
class Hardware(Device):
    devices: int = 1
    """GPUs on each node, or processes on a CPU."""
    nodes: int = 1
    workers: int | None = None
    """Processes that load scenes for each device. By default 4 for a GPU, and none for a CPU."""

    def __post_init__(self) -> None:
        if min(self.devices, self.nodes) < 1 or (self.workers or 0) < 0:
            raise ValueError("devices and nodes must be at least 1, and workers at least 0")


def require_triton_tools() -> None:
    """Triton builds a small C launcher for each kernel, and slim containers lack the means."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    # Debian's own scheme points into /usr/local, where Triton does not look either.
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")
    found = {
        "a C compiler": any(map(shutil.which, compilers)),
        "Python's headers": Path(sysconfig.get_path("include", scheme), "Python.h").exists(),
    }
    if missing := [name for name, is_there in found.items() if not is_there]:
        raise UsageError(
            f"The GPU kernels need {' and '.join(missing)}. On Debian or Ubuntu, run "
            "'apt install gcc python3-dev'. Or give --device cpu"
        )


def require_precision(precision: Precision, accelerator: str) -> None:
    import torch

    if precision not in get_args(Precision):
        raise UsageError(f"There is no precision {precision!r}. Give float32, tf32 or bf16")
    if (
        precision != "float32"
        and accelerator == "cuda"
        and torch.cuda.get_device_capability()[0] < 8
    ):
        raise UsageError(
            f"The {torch.cuda.get_device_name()} has no {precision}. Give --precision float32"
        )


@contextmanager
def products_in(precision: Precision) -> Iterator[None]:
    """Unless it is float32, a GPU's float32 products take TF32, in torch's kernels and in ours."""
    import torch

    matmul = torch.backends.cuda.matmul
    if precision == "float32":
        yield
        return
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before
