"""All that happens between steps: the clock, validation, saving and stopping."""

import signal
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import distributed

from dest3d.model.detector import Detector
from dest3d.evaluation.scoring import Evaluation, evaluate
from dest3d.config.plain import from_plain
from dest3d.training.folder import RunFolder
from dest3d.training.history import History, Validation
from dest3d.training.module import Training
from dest3d.training.monitor import Monitor
from detdata import Entry

_SAVE_EVERY = 600
"""Seconds, besides the save at each validation."""
_STEPS_BEHIND = {"cuda": 1}
"""Losses are read this late, so that a GPU always has the next step to work on."""


class Supervisor(Callback):
    def __init__(self, detector: Detector, val: Sequence[Entry], folder: RunFolder) -> None:
        self.detector, self.val, self.folder = detector, val, folder
        self.best: Evaluation | None = None
        """The scores of the saved model, unless that dates from before a resume."""
        self.signal = 0
        """The signal that stopped the run, if one did."""
        self._received = 0
        self._clock: float | None = None
        self._saved_at = 0.0

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._handlers = {
            n: signal.signal(n, self._on_signal) for n in (signal.SIGINT, signal.SIGTERM)
        }
        self._saved_at = module.history.seconds
        self.monitor = Monitor(module, self.folder.logs if trainer.is_global_zero else None)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        history = module.history
        self._tick(module)
        validate = not self.signal and module.schedule.validation_is_due(history)
        save = validate or self.signal or history.seconds > self._saved_at + _SAVE_EVERY
        while len(module.unread) > (0 if save else _STEPS_BEHIND.get(module.device.type, 0)):
            readout = module.unread.pop(0)
            losses = readout.losses()
            history.add_losses(readout.step, losses)
            self.monitor.step(readout.step, losses)
        if validate:
            self._validate(module)
        if save:
            trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
            self._saved_at = history.seconds
        trainer.should_stop = bool(self.signal) or module.schedule.progress(history) == 1

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = asdict(module.history)

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        module.history = from_plain(History, checkpoint["history"], self.folder.checkpoint)

    def on_train_end(self, *_: Any) -> None:
        self.monitor.close()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "monitor"):
            self.on_train_end()

    def _on_signal(self, number: int, _: Any) -> None:
        """Finish the step and save. A second Ctrl-C does not wait."""
        self._received = number
        if not distributed.is_initialized():  # with several processes, each is told more than once
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _tick(self, module: Training) -> None:
        """The clock starts after the first step, which compiles.

        Processes agree on it here, and on any signal, so that all do the same next.
        """
        now = time.monotonic()
        seconds, received = module.history.seconds + (now - (self._clock or now)), self._received
        if module.trainer.world_size > 1:
            both = torch.tensor([seconds, received], dtype=torch.float64, device=module.device)
            distributed.all_reduce(both, distributed.ReduceOp.MAX)
            seconds, received = both[0].item(), int(both[1])
        module.history.seconds, self.signal, self._clock = seconds, received, now

    def _validate(self, module: Training) -> None:
        history = module.history
        if module.trainer.world_size > 1:  # all must score the model that the first one saves
            for buffer in self.detector.network.buffers():
                distributed.broadcast(buffer, 0)
        with self.monitor.validating(len(self.val)) as advance:
            result = evaluate(self.detector, self.val, on_scene=advance)
        epoch = history.step / module.schedule.steps_per_epoch
        history.validations.append(Validation(history.step, epoch, result.mAP25, result.mAP50))
        self.monitor.validated(result)
        if history.best is history.validations[-1]:
            self.best = result
            if result.min_score is not None:
                least = float(f"{result.min_score:.3g}")
                self.detector.card = replace(self.detector.card, min_score=least)
            if module.trainer.is_global_zero:
                self.detector.save(self.folder.model)
