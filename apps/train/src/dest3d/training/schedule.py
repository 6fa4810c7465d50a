"""The length of a run, and the learning rate along it."""

import math
from dataclasses import dataclass

from dest3d.config.settings import OptimizerSettings, Settings
from dest3d.training.history import History

_FLOOR = 1e-6
_TIMED_VALIDATIONS = 4


@dataclass(frozen=True)
class Schedule:
    settings: Settings
    steps_per_epoch: int

    def progress(self, history: History) -> float:
        """From 0 to 1, by epochs or by time, whichever is further."""
        epochs, seconds = self.settings.epochs, self.settings.seconds
        by_steps = history.step / (epochs * self.steps_per_epoch) if epochs else 0
        return min(1, max(by_steps, history.seconds / seconds if seconds else 0))

    def validation_is_due(self, history: History) -> bool:
        if self.progress(history) == 1:
            return True
        if self.settings.epochs is None:
            done = [validation for validation in history.validations if validation.step > 0]
            return self.progress(history) * _TIMED_VALIDATIONS >= len(done) + 1
        return history.step % (self.settings.validate_every * self.steps_per_epoch) == 0


def learning_rate(settings: OptimizerSettings, progress: float) -> float:
    if progress < settings.warmup:
        return _FLOOR + (settings.rate - _FLOOR) * progress / settings.warmup
    if settings.drops:
        return settings.rate * 0.1 ** len([drop for drop in settings.drops if progress >= drop])
    return _FLOOR + (settings.rate - _FLOOR) * (1 + math.cos(math.pi * progress)) / 2
