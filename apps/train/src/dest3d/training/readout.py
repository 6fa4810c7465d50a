"""Reading a step's losses without holding a GPU up."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, distributed

from dest3d.errors import UsageError


class Readout(NamedTuple):
    """One step's numbers, on their way to the host."""

    step: int
    scenes: list[str]
    rate: float
    terms: list[str]
    values: Tensor
    arrived: torch.cuda.Event | None

    @staticmethod
    def start(
        step: int, scenes: list[str], rate: float, norm: Tensor, losses: dict[str, Tensor]
    ) -> "Readout":
        """`norm` is the gradient's. The first loss is the total."""
        values = torch.stack([norm, *losses.values()]).to("cpu", non_blocking=norm.is_cuda)
        arrived = torch.cuda.current_stream(norm.device).record_event() if norm.is_cuda else None
        return Readout(step, scenes, rate, list(losses), values, arrived)

    def losses(self) -> dict[str, float]:
        """Stops the run if they are not finite, so it must be called before anything is saved."""
        if self.arrived is not None:
            self.arrived.synchronize()
        gradient, *values = self.values.tolist()
        if not math.isfinite(gradient + values[0]):
            raise UsageError(
                f"The loss or its gradient is not finite at step {self.step}, on "
                f"{', '.join(self._suspects(values[0], gradient))}. The saved weights are from "
                "before that. Check those scenes, or lower --optimizer.rate"
            )
        return dict(zip(self.terms, values, strict=True))

    def _suspects(self, loss: float, gradient: float) -> list[str]:
        """The scenes of the processes whose own loss is not finite, or else of all."""
        reports = [(math.isfinite(loss), self.scenes)]
        if distributed.is_initialized() and not math.isfinite(gradient):  # then all are here
            reports *= distributed.get_world_size()
            distributed.all_gather_object(reports, reports[0])
        guilty = [report for report in reports if not report[0]] or reports
        return [name for _, names in guilty for name in names]
