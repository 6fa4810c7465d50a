"""All that a model file says of its model, but the weights."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open

from dest3d import starter
from dest3d.config.parts import ROLES, providers_of, with_parts
from dest3d.config.serialization import from_plain
from dest3d.config.settings import ModelSettings
from dest3d.errors import UsageError
from detdata.files import reading, require_format

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class ModelCard:
    """In `settings`, nothing is left for the data to decide."""

    settings: ModelSettings
    classes: tuple[str, ...]
    mean_sizes: tuple[tuple[float, float, float], ...]
    origin: str = ""
    """How it came about, in words."""
    min_score: float = 0.3
    """The score from which its boxes are reported, unless the caller gives another."""
    trained_on: tuple[str, ...] = ()
    """The digests of the users' own scans that it has learnt from."""

    def header(self) -> dict[str, str]:
        """The card as a model file's metadata, with the packages that its parts come from."""
        providers = providers_of(*(getattr(self.settings, role) for role in ROLES))
        return {
            "dest3d_format": str(FORMAT_VERSION),
            "card": json.dumps(asdict(self)),
            "providers": json.dumps(providers),
        }

    @staticmethod
    def from_header(header: dict[str, str], path: Path) -> "ModelCard":
        if "dest3d_format" not in header:
            raise UsageError(f"{path} was not written by dest3d. Give a run's model.safetensors")
        with reading(path, "model file"):
            require_format(path, int(header["dest3d_format"]), FORMAT_VERSION, "dest3d")
            card = dict(json.loads(header["card"]))
            providers = dict(json.loads(header.get("providers", "{}")))
            settings = dict(card["settings"])
        card["settings"] = with_parts(settings, path, providers)
        return from_plain(ModelCard, card, path)


def model_path(name: Path) -> Path:
    """The file that a model's name stands for: itself, a run folder's model, or the starter."""
    if starter.names_starter(name):
        return starter.FILE
    if name.is_dir():
        return name / "model.safetensors"
    if name.suffix in (".pth", ".pt", ".ckpt", ".tar"):
        raise UsageError(
            f"{name} is a checkpoint, not a model file. Give a run's model.safetensors, or convert "
            "a published checkpoint with 'dest3d import'"
        )
    return name


def read_card(name: Path) -> ModelCard:
    path = model_path(name)
    with reading(path, "model file"), safe_open(path, "numpy") as file:
        header = file.metadata() or {}
    return ModelCard.from_header(header, path)
