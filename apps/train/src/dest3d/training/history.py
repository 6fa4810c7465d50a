"""How far a run has come. It is plain data, and is saved in the checkpoint."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Validation:
    step: int
    epoch: float
    mAP25: float
    mAP50: float


@dataclass
class History:
    step: int = 0
    seconds: float = 0.0
    validations: list[Validation] = field(default_factory=list)
    loss_steps: list[int] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)
    """Each term's mean between consecutive `loss_steps`."""
    has_new_classes: bool = False
    """Whether the model that the run began from lacked some of its classes."""

    @property
    def best(self) -> Validation:
        """By mAP@0.25, then mAP@0.5. Of equals, the latest."""
        return max(reversed(self.validations), key=lambda v: (v.mAP25, v.mAP50))

    def add_losses(self, step: int, terms: dict[str, float]) -> None:
        """Record the next step. The stride grows with the run, so the lists stay short."""
        before = self.loss_steps[-2] if len(self.loss_steps) > 1 else 0
        count = step - before
        if not self.loss_steps or count > 1 + step // 200:
            self.loss_steps.append(step)
            for name, value in terms.items():
                self.losses.setdefault(name, []).append(value)
        else:
            self.loss_steps[-1] = step
            for name, value in terms.items():
                self.losses[name][-1] += (value - self.losses[name][-1]) / count
