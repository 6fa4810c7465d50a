"""One step of training."""

import itertools
import math
import signal
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader

from dest3d.errors import UsageError
from dest3d.network import Network
from dest3d.settings import OptimizerSettings
from dest3d.training.batches import Batch, Batches
from dest3d.training.history import History
from dest3d.training.schedule import Schedule, learning_rate
from detdata import DataError
from detheads import LossTerms, Targets
from issm import ISSMDecoder


class Training(LightningModule):
    """To Lightning a run is one endless epoch. `history` says where in it we are."""

    def __init__(self, network: Network, batches: Batches, workers: int) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.batches, self.workers = network, batches, workers
        self.settings, self.history = batches.settings, History()
        self.schedule = Schedule(self.settings, batches.steps_per_epoch)

    def train_dataloader(self) -> DataLoader[Batch | DataError]:
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=itertools.count(self.history.step),
            num_workers=self.workers,
            pin_memory=self.device.type == "cuda",
            worker_init_fn=_leave_signals_to_the_trainer,
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            parameter_groups(self.network, self.settings.optimizer), fused=True
        )

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> int | None:
        """-1 ends the epoch: a resumed run may have nothing left to do."""
        return -1 if self.schedule.progress(self.history) == 1 else None

    def training_step(self, batch: Batch | DataError) -> dict[str, float]:
        if isinstance(batch, DataError):
            raise batch
        seeds = np.random.SeedSequence([self.settings.seed, 2, self.history.step, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        optimizer: Any = self.optimizers()
        rate = learning_rate(self.settings.optimizer, self.schedule.progress(self.history))
        for group in optimizer.param_groups:
            group["lr"] = rate * group["factor"]

        parts, sums = batch.parts(self.settings.accumulate or 1), dict[str, Tensor]()
        for part in parts:
            terms = batch_loss(self.network, part, self.settings.precision)
            total = terms.total
            self.manual_backward(total / len(parts))
            for name, term in {"total": total, **terms._asdict()}.items():
                if term is not None:
                    sums[name] = sums.get(name, 0) + term.detach().sum() / len(parts)
        norm = nn.utils.clip_grad_norm_(
            self.parameters(), self.settings.optimizer.clip, foreach=True
        )

        gradient, *values = torch.stack([norm, *sums.values()]).tolist()
        if not math.isfinite(gradient + values[0]):
            names = self._suspects(batch.names, values[0], gradient)
            raise UsageError(
                f"The loss or its gradient is not finite at step {self.history.step + 1}, on "
                f"{', '.join(names)}. The saved weights are from before that. Check those "
                "scenes, or lower --optimizer.rate"
            )
        optimizer.step()
        optimizer.zero_grad()
        self.history.step += 1
        return dict(zip(sums, values, strict=True))

    def _suspects(self, scenes: list[str], loss: float, gradient: float) -> list[str]:
        """The scenes of the processes whose own loss is not finite, or else of all."""
        reports = [(math.isfinite(loss), scenes)]
        if self.trainer.world_size > 1 and not math.isfinite(gradient):  # then all are here
            reports *= self.trainer.world_size
            torch.distributed.all_gather_object(reports, reports[0])
        guilty = [report for report in reports if not report[0]] or reports
        return [name for _, names in guilty for name in names]


def batch_loss(network: Network, batch: Batch, precision: str) -> LossTerms:
    with torch.autocast(batch.clouds[0].device.type, torch.bfloat16, precision == "bf16"):
        output = (network if network.training else network.train())(batch.clouds)
    return network.loss(output, Targets.pad(batch.boxes, batch.labels), batch.owners)


def parameter_groups(network: Network, settings: OptimizerSettings) -> list[dict[str, Any]]:
    decoder = network.decoder
    slow = set(nn.ModuleList([decoder, *network.head.decoder_inputs()]).parameters())
    spared = set(decoder.undecayed_parameters() if isinstance(decoder, ISSMDecoder) else ())
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in network.parameters():
        factor = settings.decoder_factor if parameter in slow else 1.0
        decay = 0.0 if parameter in spared else settings.weight_decay
        groups.setdefault((factor, decay), []).append(parameter)
    return [{"params": p, "factor": f, "weight_decay": decay} for (f, decay), p in groups.items()]


def _leave_signals_to_the_trainer(worker: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
