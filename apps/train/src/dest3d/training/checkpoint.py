"""last.ckpt: all that a run needs to go on. It is written atomically, and runs no code."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dest3d.config.card import ModelCard
from dest3d.config.serialization import from_plain
from dest3d.training.history import History
from detdata.files import reading, replacing, require_format

FORMAT_VERSION = 2
"""Format 1 was a Lightning Trainer's checkpoint. It has the same keys, but for the card."""
_PREFIX = "network."


class Checkpoint(NamedTuple):
    weights: dict[str, Tensor]
    optimizer: dict[str, Any]
    history: History
    card: ModelCard | None

    def save(self, path: Path) -> None:
        content = {
            "dest3d_format": FORMAT_VERSION,
            "state_dict": {_PREFIX + name: weight for name, weight in self.weights.items()},
            "optimizer_states": [self.optimizer],
            "history": asdict(self.history),
            "card": self.card.header() if self.card else None,
        }
        with replacing(path) as scratch, scratch.open("wb") as file:
            torch.save(content, file)

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        with reading(path, "checkpoint"):
            content = torch.load(path, map_location="cpu", weights_only=True)
            require_format(path, content["dest3d_format"], FORMAT_VERSION, "dest3d")
            weights = {name.removeprefix(_PREFIX): w for name, w in content["state_dict"].items()}
            optimizer, history = content["optimizer_states"][0], content["history"]
        card = ModelCard.from_header(content["card"], path) if content.get("card") else None
        return Checkpoint(weights, optimizer, from_plain(History, history, path), card)
