"""From a batch to new weights."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dest3d.config.hardware import products_in
from dest3d.model.network import Network
from dest3d.config.settings import OptimizerSettings, Settings
from dest3d.training.batches import Batch
from dest3d.training.muon import Muon
from detheads import LossTerms, Targets
from issm import ISSMDecoder


def new_optimizer(network: Network, settings: OptimizerSettings) -> torch.optim.Optimizer:
    method = Muon if settings.method == "muon" else torch.optim.AdamW
    return method(parameter_groups(network, settings), fused=True)


def take_step(
    network: Network,
    batch: Batch,
    settings: Settings,
    optimizer: torch.optim.Optimizer,
    rate: float,
    backward: Callable[[Tensor], object] = Tensor.backward,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Returns the gradient's norm and the losses, total first. They stay on the device."""
    if settings.freeze_batchnorm:
        for module in network.train().modules():
            if isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm):
                module.eval()
    parts, losses = batch.parts(settings.accumulate or 1), dict[str, Tensor]()
    for part in parts:
        with products_in(settings.precision):
            terms = batch_loss(network, part, settings.precision)
            total = terms.total
            backward(total / len(parts))
        for name, term in {"total": total, **terms._asdict()}.items():
            if term is not None:
                losses[name] = losses.get(name, 0) + term.detach().sum() / len(parts)
    norm = nn.utils.clip_grad_norm_(network.parameters(), settings.optimizer.clip, foreach=True)
    for group in optimizer.param_groups:
        group["lr"] = rate * group["factor"]
    optimizer.step()
    optimizer.zero_grad()
    return norm, losses


def batch_loss(network: Network, batch: Batch, precision: str) -> LossTerms:
    if not network.training:
        network.train()
    with torch.autocast(batch.clouds[0].device.type, torch.bfloat16, precision == "bf16"):
        output = network(batch.clouds, batch.voxel_counts)
    return network.loss(output, Targets.pad(batch.boxes, batch.labels), batch.owners)


def parameter_groups(network: Network, settings: OptimizerSettings) -> list[dict[str, Any]]:
    decoder = network.decoder
    slow = set(nn.ModuleList([decoder, *network.head.decoder_inputs()]).parameters())
    by_class = set(nn.ModuleList(network.head.class_outputs()).parameters())
    spared = set(decoder.undecayed_parameters() if isinstance(decoder, ISSMDecoder) else ())
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in network.parameters():
        factor = settings.decoder_factor if parameter in slow else 1.0
        if parameter in by_class:
            factor = settings.class_factor
        decay = 0.0 if parameter in spared else settings.weight_decay
        groups.setdefault((factor, decay), []).append(parameter)
    return [{"params": p, "factor": f, "weight_decay": decay} for (f, decay), p in groups.items()]
