"""The model file: weights in safetensors, with all that prediction needs in its header."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from dest3d import starter
from dest3d.errors import UsageError
from dest3d.config.plain import from_plain
from dest3d.config.settings import ModelSettings
from detdata.files import reading, replacing, require_format

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """All about a model but its weights. In `settings`, nothing is left for the data to decide."""

    settings: ModelSettings
    classes: tuple[str, ...]
    mean_sizes: tuple[tuple[float, float, float], ...]
    origin: str = ""
    """How it came about, in words."""
    min_score: float = 0.3
    """The score from which its boxes are reported, unless the caller gives another."""
    trained_on: tuple[str, ...] = ()
    """The digests of the users' own scans that it has learnt from."""


def write_model(path: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    header = {"dest3d_format": str(FORMAT_VERSION), "card": json.dumps(asdict(card))}
    with replacing(path) as scratch:
        scratch.write_bytes(save({name: w.contiguous() for name, w in weights.items()}, header))


def read_model(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    """`path` is a model file, a run folder that holds one, or `starter`."""
    path = starter.FILE if starter.names_starter(path) else path
    path = path / "model.safetensors" if path.is_dir() else path
    if path.suffix in (".pth", ".pt", ".ckpt"):
        raise UsageError(
            f"{path} is a checkpoint, not a model file. Give a run's model.safetensors, or convert "
            "a published checkpoint with 'dest3d import'"
        )
    with reading(path, "model file"), safe_open(path, "pt") as file:
        header = file.metadata() or {}
        version, card = int(header.get("dest3d_format", 0)), json.loads(header.get("card", "{}"))
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if version == 0:
        raise UsageError(f"{path} was not written by dest3d. Give a run's model.safetensors")
    require_format(path, version, FORMAT_VERSION, "dest3d")
    return from_plain(ModelCard, card, path), weights
