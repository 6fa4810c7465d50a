"""DEST's decoder: a stack of layers, each on its own order of the points."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from issm.layer import ISSMDecoderLayer
from issm.scanners import Scanner
from issm.settings import DecoderSettings
from pcserialize import Ordering, serialize


class DecoderOutput(NamedTuple):
    states: list[Tensor]
    """(batch, K, width) after each layer."""
    scenes: list[Tensor]
    """(batch, M, width) after each layer that updates the scene, in the order of the input."""


class ISSMDecoder(nn.Module):
    """A stack of `ISSMDecoderLayer`. The last leaves the scene alone: nothing would read it."""

    reads_boxes = True
    run_block: Callable[..., Any] = operator.call
    """Calls each large block. A trainer may put a checkpointing function in its place."""

    def __init__(
        self, width: int, settings: DecoderSettings = DecoderSettings(), states: int | None = None
    ) -> None:
        super().__init__()
        self.settings = settings
        self.scene_updates = settings.layers - 1 if settings.update_scene else 0
        self.layers = nn.ModuleList(
            ISSMDecoderLayer(
                width,
                settings.heads,
                settings.layer,
                updates_scene=index < self.scene_updates,
                states=states,
            )
            for index in range(settings.layers)
        )

    def forward(
        self,
        scene: Tensor,
        states: Tensor,
        points: Tensor,
        boxes: Tensor,
        refine: Callable[[int, Tensor], Tensor] | None = None,
        bounds: Tensor | None = None,
    ) -> DecoderOutput:
        """The arguments are a layer's, but the points may come in any order.

        `refine(layer index, states)` is called after every layer, and returns the boxes for the
        next. Without it the boxes stay as they are. `bounds` is for decoders that scale positions
        to the scene, which this one does not.
        """
        output, orderings = DecoderOutput([], []), self._orderings(points)
        for index, layer in enumerate(self.layers):
            ordering = orderings[index % len(orderings)]
            updated, states = self.run_block(
                layer, ordering.apply(scene), states, ordering.apply(points), boxes
            )
            output.states.append(states)
            if index < self.scene_updates:
                scene = ordering.undo(updated)
                output.scenes.append(scene)
            if refine is not None:
                boxes = refine(index, states)
        return output

    def undecayed_parameters(self) -> Iterator[nn.Parameter]:
        """The decay rates, step biases, skips and delays, which weight decay would distort."""
        for module in self.modules():
            if isinstance(module, Scanner):
                yield from module.parameters(recurse=False)

    def _orderings(self, points: Tensor) -> list[Ordering[Tensor]]:
        orders = self.settings.orders[: len(self.layers)]
        if not orders:
            same = torch.arange(points.shape[1], device=points.device).expand(points.shape[:2])
            return [Ordering(same, same)]
        return [serialize(points.detach(), self.settings.cell, axes) for axes in orders]
