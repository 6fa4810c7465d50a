"""The model file: weights in safetensors, with the model's card in its header."""

from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from dest3d.config.card import ModelCard, model_path, read_card
from detdata.files import reading, write_bytes


def write_model(path: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    write_bytes(path, save({name: w.contiguous() for name, w in weights.items()}, card.header()))


def read_model(name: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    """`name` is a model file, a run folder that holds one, or `starter`."""
    card, path = read_card(name), model_path(name)
    with reading(path, "model file"):
        return card, load_file(path)
