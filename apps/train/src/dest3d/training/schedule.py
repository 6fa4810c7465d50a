"""The length of a run, and the learning rate along it."""

import math
from dataclasses import dataclass

from torch import nn

from dest3d.config.settings import OptimizerSettings, Settings
from dest3d.training.history import History

_FLOOR = 1e-6
_VALIDATIONS = 4
"""Of a run that is not counted in epochs."""
_SCENES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 6000, 12, 600
"""A run without limits sees this many scenes, which `dest_tiny` needs, within these epochs."""


@dataclass(frozen=True)
class Schedule:
    settings: Settings
    steps_per_epoch: int
    batch_size: int

    @property
    def steps(self) -> int | None:
        """The most that the run takes. None if only the clock limits it."""
        epochs, steps = self.settings.epochs, self.settings.steps
        if not (epochs or steps or self.settings.max_time):
            needed = math.ceil(_SCENES_SEEN / (self.steps_per_epoch * self.batch_size))
            epochs = min(max(needed, _FEWEST_EPOCHS), _MOST_EPOCHS)
        return min(filter(None, [steps, epochs and epochs * self.steps_per_epoch]), default=None)

    def progress(self, history: History) -> float:
        """From 0 to 1, by steps or by time, whichever is further."""
        steps, seconds = self.steps, self.settings.seconds
        by_steps = history.step / steps if steps else 0
        return min(1, max(by_steps, history.seconds / seconds if seconds else 0))

    def status(self, history: History) -> str:
        """Such as `epoch 2, step 300 of 3,072, 4 min left`."""
        step, left = history.step, math.inf
        words = f"epoch {1 + (step - 1) // self.steps_per_epoch}, step {step:,}"
        if seconds := self.settings.seconds:
            left = max(0, seconds - history.seconds)
        if steps := self.steps:
            words += f" of {steps:,}"
            if step > 1:  # the clock starts after the first
                left = min(left, (steps - step) * history.seconds / (step - 1))
        return words if math.isinf(left) else f"{words}, {_duration(left)} left"

    def validation_is_due(self, history: History) -> bool:
        if self.progress(history) == 1:
            return True
        if self.settings.epochs is None:
            done = [validation for validation in history.validations if validation.step > 0]
            return self.progress(history) * _VALIDATIONS >= len(done) + 1
        return history.step % (self.settings.validate_every * self.steps_per_epoch) == 0


def _duration(seconds: float) -> str:
    for unit, length in [("days", 86400), ("h", 3600), ("min", 60)]:
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def learning_rate(settings: OptimizerSettings, progress: float) -> float:
    if progress < settings.warmup:
        return _FLOOR + (settings.rate - _FLOOR) * progress / settings.warmup
    if settings.drops:
        return settings.rate * 0.1 ** len([drop for drop in settings.drops if progress >= drop])
    return _FLOOR + (settings.rate - _FLOOR) * (1 + math.cos(math.pi * progress)) / 2


def set_batchnorm_momentum(
    network: nn.Module, settings: OptimizerSettings, progress: float
) -> None:
    """Follow the recipe's schedule for it, if there is one."""
    if settings.momentum_halving is None:
        return
    halvings = int(progress / settings.momentum_halving + 1e-9)  # 60/180 over 20/180 may be under 3
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d | nn.SyncBatchNorm):
            module.momentum = max(0.5 ** (1 + halvings), 0.001)
