import operator
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

import dest3d


@dataclass(frozen=True, kw_only=True)
class PooledSettings(dest3d.DecoderPart):
    kind: Literal["pooled"] = "pooled"
    layers: int = 3
    reach: float = 0.5
    """Metres over which a scene point's weight falls to a third."""

    def build(self, width, queries):
        return PooledDecoder(width, self)


class PooledDecoder(nn.Module):
    """Each query reads a weighted mean of the scene around its box."""

    run_block = operator.call  # --checkpointing replaces it

    def __init__(self, width, settings):
        super().__init__()
        self.reach = settings.reach
        self.gains = nn.Parameter(torch.ones(settings.layers))
        self.mlps = nn.ModuleList(
            nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))
            for _ in range(settings.layers)
        )

    def forward(self, scene, states, points, boxes, refine, bounds):
        all_states = []
        for layer, mlp in enumerate(self.mlps):
            weights = (-torch.cdist(boxes[..., :3], points) / self.reach).softmax(-1)
            update = self.run_block(mlp, torch.cat([states, weights @ scene], -1))
            states = states + self.gains[layer] * update
            all_states.append(states)
            boxes = refine(layer, states)
        return all_states, []  # it leaves the scene's features alone

    def undecayed_parameters(self):
        return [self.gains]
