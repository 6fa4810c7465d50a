"""The run, as Lightning sees it."""

import itertools
import signal
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch.utils.data import DataLoader

from dest3d.network import Network
from dest3d.settings import Settings
from dest3d.training.batches import Batch, Batches, Packed
from dest3d.training.history import History
from dest3d.training.readout import Readout
from dest3d.training.schedule import Schedule, learning_rate
from dest3d.training.step import new_optimizer, take_step
from detdata import DataError


class Training(LightningModule):
    """To Lightning a run is one endless epoch. `history` says where in it we are."""

    def __init__(
        self, network: Network, settings: Settings, batches: Batches, workers: int
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.network, self.batches, self.workers = network, batches, workers
        self.settings, self.history = settings, History()
        self.schedule = Schedule(settings, batches.steps_per_epoch)
        self.unread: list[Readout] = []

    def train_dataloader(self) -> DataLoader[Batch | DataError]:
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=itertools.count(self.history.step),
            collate_fn=Packed.pack,  # type: ignore[arg-type]
            num_workers=self.workers,
            pin_memory=self.device.type == "cuda",
            worker_init_fn=_leave_signals_to_the_trainer,
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return new_optimizer(self.network, self.settings.optimizer)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> int | None:
        """-1 ends the epoch: a resumed run may have nothing left to do."""
        return -1 if self.schedule.progress(self.history) == 1 else None

    def training_step(self, packed: Packed | DataError) -> None:
        if isinstance(packed, DataError):
            raise packed
        batch = packed.unpack()
        seeds = np.random.SeedSequence([self.settings.seed, 2, self.history.step, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        optimizer: Any = self.optimizers()
        rate = learning_rate(self.settings.optimizer, self.schedule.progress(self.history))
        taken = take_step(self.network, batch, self.settings, optimizer, rate, self.manual_backward)
        self.history.step += 1
        self.unread.append(Readout.start(self.history.step, batch.names, *taken))


def _leave_signals_to_the_trainer(worker: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
