"""The training loop: steps, validation, saving and stopping."""

import itertools
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.loggers import Logger
from torch import distributed, nn
from torch.utils.data import DataLoader

from dest3d.config.settings import Settings
from dest3d.evaluation.scoring import Evaluation, score_entries
from dest3d.evaluation.tables import headline
from dest3d.model.detector import Detector
from dest3d.training.batches import Batch, Batches, Packed
from dest3d.training.checkpoint import Checkpoint
from dest3d.training.folder import RunFolder
from dest3d.training.history import History, Validation
from dest3d.training.monitor import Monitor, Stopped
from dest3d.training.readout import Readout
from dest3d.training.schedule import Schedule, learning_rate, set_batchnorm_momentum
from dest3d.training.step import Objective, new_optimizer, take_step
from detdata import DataError, Entry

_SAVE_EVERY = 600
"""Seconds, besides the save at each validation."""
_START_METHOD = "fork" if sys.platform == "linux" else None
"""Any other pickles the data set, which a notebook's cannot be, and runs the main script again."""
_STEPS_BEHIND = {"cuda": 1}
"""Losses are read this late, so that a GPU always has the next step to work on."""


@dataclass(kw_only=True)
class Loop:
    """One process's part in a run. Only the first process reports, logs and writes files."""

    fabric: Fabric
    detector: Detector
    settings: Settings
    batches: Batches
    val: Sequence[Entry]
    workers: int
    folder: RunFolder
    monitor: Monitor
    loggers: Sequence[Logger]
    history: History
    best: Evaluation | None = None
    """The scores of the saved model, unless that dates from before a resume."""

    def fit(self, resumed: Checkpoint | None, validate_first: bool) -> None:
        """Train to the end of the schedule, or raise `Stopped` if the monitor asks for that."""
        fabric, settings, history = self.fabric, self.settings, self.history
        stream = self.batches.stream
        schedule = Schedule(settings, stream.steps_per_epoch, stream.batch_size)
        network = self.detector.network
        if settings.sync_batchnorm and fabric.world_size > 1 and fabric.device.type == "cuda":
            nn.SyncBatchNorm.convert_sync_batchnorm(network)
        network.set_checkpointing(bool(settings.checkpointing))
        objective = fabric.setup_module(Objective(network, settings))
        recipe = settings.optimizer
        if history.has_new_classes and recipe.new_class_factor is not None:
            recipe = replace(recipe, class_factor=recipe.new_class_factor)
        optimizer = new_optimizer(network, recipe)
        if resumed:
            optimizer.load_state_dict(resumed.optimizer)
        if validate_first:
            self._validate()

        batches, unread = self._load_batches(), deque[Readout]()
        clock, saved_at = None, history.seconds
        while (progress := schedule.progress(history)) < 1:
            batch = next(batches)
            seeds = np.random.SeedSequence([settings.seed, 2, history.step, fabric.global_rank])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            rate = learning_rate(settings.optimizer, progress)
            set_batchnorm_momentum(network, settings.optimizer, progress)
            norm, losses = take_step(network, batch, settings, optimizer, rate, objective)
            history.step += 1
            unread.append(Readout.start(history.step, batch.names, rate, norm, losses))

            # The clock starts after the first step, which compiles the kernels.
            now = time.monotonic()
            history.seconds, stop = self._agree(history.seconds + now - (clock or now))
            clock = now

            validate = schedule.validation_is_due(history)
            save = validate or stop or history.seconds > saved_at + _SAVE_EVERY
            behind = 0 if save else _STEPS_BEHIND.get(fabric.device.type, 0)
            while len(unread) > behind:
                self._record(unread.popleft(), schedule)
            if validate:
                self._validate()
            if save:
                saved_at = history.seconds
                if fabric.is_global_zero:
                    state = network.state_dict(), optimizer.state_dict()
                    Checkpoint(*state, history, self.detector.card).save(self.folder.checkpoint)
                fabric.barrier()
            if stop and schedule.progress(history) < 1:
                raise Stopped(self.folder.path, history.step)

    def _load_batches(self) -> Iterator[Batch]:
        """The batches from the next step on, on the device."""
        loader = DataLoader(
            self.batches,
            batch_size=None,
            sampler=itertools.count(self.history.step),
            collate_fn=Packed.pack,  # type: ignore[arg-type]
            num_workers=self.workers,
            pin_memory=self.fabric.device.type == "cuda",
            multiprocessing_context=_START_METHOD if self.workers else None,
            worker_init_fn=_ignore_signals,
        )
        for packed in loader:
            if isinstance(packed, DataError):
                raise packed
            yield self.fabric.to_device(packed).unpack()

    def _agree(self, seconds: float) -> tuple[float, bool]:
        """The run's time and whether to stop, the same in all processes."""
        if self.fabric.world_size == 1:
            return seconds, self.monitor.should_stop
        own = [seconds, self.monitor.should_stop]
        both = torch.tensor(own, dtype=torch.float64, device=self.fabric.device)
        distributed.all_reduce(both, distributed.ReduceOp.MAX)
        seconds, stop = both.tolist()
        return seconds, bool(stop)

    def _record(self, readout: Readout, schedule: Schedule) -> None:
        step, losses = readout.step, readout.losses()
        self.history.add_losses(step, losses)
        if self.fabric.is_global_zero:
            status = f"{schedule.status(self.history)}, loss {losses['total']:.2f}"
            self.monitor.step(schedule.progress(self.history), status)
        if step < 100 or step % 10 == 0:
            terms = {f"loss/{name}": value for name, value in losses.items()}
            self._log(terms | {"learning_rate": readout.rate}, step)

    def _validate(self) -> None:
        """Score the model, and save it if it is the best so far."""
        detector, history, is_first = self.detector, self.history, self.fabric.is_global_zero
        if self.fabric.world_size > 1:  # all must score the model that the first one saves
            for buffer in detector.network.buffers():
                distributed.broadcast(buffer, 0)
        track = partial(self.monitor.track, description="validation")
        result = score_entries(detector, self.val, track=track)
        epoch = history.step / self.batches.stream.steps_per_epoch
        history.validations.append(Validation(history.step, epoch, result.mAP25, result.mAP50))
        self._log(
            {"validation/mAP25": result.mAP25, "validation/mAP50": result.mAP50}, history.step
        )
        if is_first:
            self.monitor.say(f"step {history.step}: validation {headline(result)}")
        if history.best is history.validations[-1]:
            self.best = result
            if result.min_score is not None:
                detector.card = replace(detector.card, min_score=float(f"{result.min_score:.3g}"))
            if is_first:
                detector.save(self.folder.model)

    def _log(self, metrics: dict[str, float], step: int) -> None:
        for logger in self.loggers:
            logger.log_metrics(metrics, step)


def _ignore_signals(worker: int) -> None:
    """In a loader's own processes. Their parent decides when to stop."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
