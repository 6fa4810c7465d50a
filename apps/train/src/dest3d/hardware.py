"""Where a command runs. None of this is saved with a model."""

from dataclasses import dataclass
from typing import Literal

from dest3d.errors import UsageError

Backend = Literal["spconv", "pointnet2-ops", "mamba-ssm"]


@dataclass(frozen=True, kw_only=True)
class Device:
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto takes an NVIDIA GPU if there is one."""
    backends: tuple[Backend, ...] = ()
    """Other packages' kernels to use in place of ours."""

    def accelerator(self, devices: int = 1) -> Literal["cpu", "cuda"]:
        import torch

        if self.device == "cuda" and not torch.cuda.is_available():
            raise UsageError("torch finds no CUDA device. Check the driver, or leave out --device")
        if self.device == "cpu" or not torch.cuda.is_available():
            if {"pointnet2-ops", "mamba-ssm"} & set(self.backends):
                raise UsageError(
                    "pointnet2-ops and mamba-ssm run only on a GPU. Leave out --backends"
                )
            return "cpu"
        if devices > torch.cuda.device_count():
            raise UsageError(f"There are {torch.cuda.device_count()} GPUs here. Lower --devices")
        return "cuda"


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
