"""Keeping a recipe's whole batch on a small machine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial

import psutil
import torch
from lightning.fabric.utilities import move_data_to_device
from torch import Tensor

from dest3d.config.job import Job
from dest3d.config.limits import memory_quota
from dest3d.errors import UsageError
from dest3d.model.network import Network
from dest3d.training.batches import Batches
from dest3d.training.step import batch_loss
from detdata import DataError

_RESERVE = 2 << 30
"""Bytes for the libraries, the loaded scenes and the rest of the machine."""
_HEADROOM = 1.5
"""For scenes larger than the one that is measured, and for the backward pass's own tensors."""


def fit_into_memory(
    job: Job,
    network: Network,
    batches: Batches,
    device: torch.device,
    per_node: int,
) -> Job:
    """Settle `checkpointing` and `accumulate`, from what one scene keeps for the backward pass.

    It goes by the device's whole memory and one fixed scene, so that all processes agree.
    """
    scenes = batches.stream.batch_size // batches.processes
    if scenes == 1 or (job.checkpointing is not None and job.accumulate is not None):
        return replace(job, checkpointing=bool(job.checkpointing), accumulate=job.accumulate or 1)
    states = 16 * sum(parameter.numel() for parameter in network.parameters())  # with Adam's
    room = max(1, _memory(device, per_node) - _RESERVE - states) / _HEADROOM
    one_scene = Batches(batches.stream.entries, job, batches.card, 1, for_gpu=batches.for_gpu)
    measure = partial(_kept_bytes, job, network, one_scene, device)

    plain, checkpointing = measure(False), job.checkpointing
    if checkpointing is None:
        checkpointing = plain * math.ceil(scenes / (job.accumulate or 1)) > room
    # With checkpointing, the block that is being computed again comes on top of what is kept.
    need = measure(True) + plain / 4 if checkpointing else plain
    parts = job.accumulate or math.ceil(scenes / max(1, int(room / need)))
    return replace(job, checkpointing=checkpointing, accumulate=parts)


def _memory(device: torch.device, per_node: int) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return int(min(psutil.virtual_memory().total, memory_quota())) // per_node


def _kept_bytes(
    job: Job, network: Network, batches: Batches, device: torch.device, checkpointing: bool
) -> int:
    if isinstance(batch := batches[0], DataError):
        raise batch
    network, sizes = deepcopy(network).to(device), {}  # a copy, since BatchNorm would learn
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}

    def note(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    network.set_checkpointing(checkpointing)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda t: t):
        batch_loss(network, move_data_to_device(batch, device), job.precision)
    return sum(size for address, size in sizes.items() if address not in weights)


@contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(
            error, MemoryError | torch.OutOfMemoryError
        ) and "allocate memory" not in str(error):
            raise
        raise UsageError(
            "Out of memory. Give --checkpointing True, then a higher --accumulate; both keep the "
            "batch, and go with --resume. Beyond that, lower --batch-size or --inputs.points"
        ) from error
