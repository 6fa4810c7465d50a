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
        mask: Tensor | None = None,
    ) -> DecoderOutput:
        """The arguments are a layer's, but the points may come in any order.

        `refine(layer index, states)` is called after every layer, and returns the boxes for the
        next. Without it the boxes stay as they are. `bounds` is for decoders that scale positions
        to the scene, which this one does not.

        `mask` is (batch, M) booleans, false for padding, which may lie anywhere and hold anything.
        Each cloud then gives what it gives alone, but for BatchNorm in training, which pools the
        real points of all.
        """
        if mask is not None and (mask.shape != points.shape[:2] or mask.dtype != torch.bool):
            raise ValueError(f"mask must be booleans of shape {tuple(points.shape[:2])}")
        orderings = self._orderings(points, mask)
        if mask is not None:  # every order puts the padding last
            mask = orderings[0].apply(mask)
        all_states, scenes = [], []
        for index, layer in enumerate(self.layers):
            ordering = orderings[index % len(orderings)]
            updated, states = self.run_block(
                layer, ordering.apply(scene), states, ordering.apply(points), boxes, mask
            )
            all_states.append(states)
            if index < self.scene_updates:
                scene = ordering.undo(updated)
                scenes.append(scene)
            if refine is not None:
                boxes = refine(index, states)
        return DecoderOutput(all_states, scenes)

    def undecayed_parameters(self) -> Iterator[nn.Parameter]:
        """The decay rates, step biases, skips and delays, which weight decay would distort."""
        for module in self.modules():
            if isinstance(module, Scanner):
                yield from module.parameters(recurse=False)

    def _orderings(self, points: Tensor, mask: Tensor | None) -> list[Ordering[Tensor]]:
        if orders := self.settings.orders[: len(self.layers)]:
            return [serialize(points.detach(), self.settings.cell, o, mask=mask) for o in orders]
        if mask is None:
            same = torch.arange(points.shape[1], device=points.device).expand(points.shape[:2])
            return [Ordering(same, same)]
        real_first = (~mask).argsort(dim=1, stable=True)
        return [Ordering(real_first, real_first.argsort(dim=1))]
