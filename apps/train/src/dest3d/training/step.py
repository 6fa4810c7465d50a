"""From a batch to new weights."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from dest3d.config.hardware import products_in
from dest3d.config.settings import OptimizerSettings, Settings
from dest3d.model.checkpointing import checkpointed
from dest3d.model.network import Network, Output
from dest3d.training.batches import Batch
from dest3d.training.muon import Muon
from detheads import LossTerms, Targets


class Objective(nn.Module):
    """From a batch to its loss. This is the module that DDP wraps."""

    def __init__(self, network: Network, settings: Settings) -> None:
        super().__init__()
        self.network, self.precision = network, settings.precision
        self.parts = settings.accumulate or 1

    def forward(self, batch: Batch) -> LossTerms:
        return batch_loss(self.network, batch, self.precision, self.parts)


def new_optimizer(network: Network, settings: OptimizerSettings) -> torch.optim.Optimizer:
    method = Muon if settings.method == "muon" else torch.optim.AdamW
    return method(parameter_groups(network, settings), fused=True)


def take_step(
    network: Network,
    batch: Batch,
    settings: Settings,
    optimizer: torch.optim.Optimizer,
    rate: float,
    objective: Callable[[Batch], LossTerms] | None = None,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Returns the gradient's norm and the losses, total first. They stay on the device.

    `objective` is the network's `Objective` as Fabric has wrapped it, if it has.
    """
    if settings.freeze_batchnorm:
        for module in network.train().modules():
            if isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm):
                module.eval()
    with products_in(settings.precision):
        terms = (objective or Objective(network, settings))(batch)
        total = terms.total
        total.backward()
    named = {"total": total, **terms._asdict()}
    losses = {name: term.detach().sum() for name, term in named.items() if term is not None}
    norm = nn.utils.clip_grad_norm_(network.parameters(), settings.optimizer.clip, foreach=True)
    for group in optimizer.param_groups:
        group["lr"] = rate * group["factor"]
    optimizer.step()
    optimizer.zero_grad()
    return norm, losses


def batch_loss(network: Network, batch: Batch, precision: str, parts: int = 1) -> LossTerms:
    """The loss of the whole batch, with the activations of only one of its `parts` in memory.

    A loss divides by counts over its batch, some of which depend on the predictions, so the sum of
    the parts' own losses would have another gradient. Here one loss sees the outputs of all parts,
    and all but the last run again when the backward pass reaches them.
    """
    if not network.training:
        network.train()
    scenes, parts = len(batch.clouds), min(parts, len(batch.clouds))
    *earlier, last = (
        (batch.clouds[start:end], batch.voxel_counts[start:end])
        for start, end in pairwise(scenes * part // parts for part in range(parts + 1))
    )
    with torch.autocast(batch.clouds[0].device.type, torch.bfloat16, precision == "bf16"):
        outputs = [*(checkpointed(network, *part) for part in earlier), network(*last)]
    return network.loss(Output.join(outputs), Targets.pad(batch.boxes, batch.labels), batch.owners)


def parameter_groups(network: Network, settings: OptimizerSettings) -> list[dict[str, Any]]:
    slow = set(nn.ModuleList([network.decoder, *network.head.decoder_inputs()]).parameters())
    by_class = set(nn.ModuleList(network.head.class_outputs()).parameters())
    spared = set(network.undecayed_parameters())
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in network.parameters():
        factor = settings.decoder_factor if parameter in slow else 1.0
        if parameter in by_class:
            factor = settings.class_factor
        decay = 0.0 if parameter in spared else settings.weight_decay
        groups.setdefault((factor, decay), []).append(parameter)
    return [{"params": p, "factor": f, "weight_decay": decay} for (f, decay), p in groups.items()]
