"""Starting a model from another's weights."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from dest3d.model.detector import Detector
from dest3d.errors import UsageError
from dest3d.model.model_file import ModelCard, read_model
from dest3d.config.plain import differences
from detdata import class_indices

_LEAST_SHARE = 0.1
"""Of the receiving parameters, or of the source's. With less, the wrong file was probably given."""


def init_from(detector: Detector, path: Path) -> list[str]:
    """Load all that fits by name and shape, but for other classes' rows. Returns a report."""
    card, weights = read_model(path)
    notes = _input_changes(detector.card, card)
    if card.classes != detector.classes:
        rows = torch.from_numpy(class_indices(detector.classes, card.classes))
        fresh, is_known = detector.network.state_dict(), rows >= 0
        for name in _class_layers(card):
            old, new = weights.pop(name), fresh.get(name)
            has_a_row_each = len(old) == len(card.classes)
            if (
                is_known.any()
                and has_a_row_each
                and new is not None
                and new.shape == old[rows].shape
            ):
                weights[name] = new.clone()
                weights[name][is_known] = old[rows[is_known]].to(new.dtype)
        notes.append(f"{path} knows {int(is_known.sum())} of the {len(rows)} classes.")
    return _load(detector.network, weights, path) + notes


def init_backbone_from(detector: Detector, path: Path) -> list[str]:
    """Load another model's backbone alone. A PointNet++ also goes into a fusion backbone."""
    card, weights = read_model(path)
    target = getattr(detector.network.backbone, "pointnet", None)
    if target is None or card.settings.backbone.kind != "pointnet":
        target = detector.network.backbone
    own = {n.removeprefix("backbone."): w for n, w in weights.items() if n.startswith("backbone.")}
    return _load(target, own, path) + _input_changes(detector.card, card)


def _class_layers(card: ModelCard) -> set[str]:
    """The entries whose shape would change with one more class."""
    wider = replace(card, mean_sizes=(*card.mean_sizes, (1, 1, 1)))
    with torch.device("meta"):
        own, other = (Detector(c).network.state_dict() for c in (card, wider))
    return {name for name in own if own[name].shape != other[name].shape}


def _layer_of(name: str) -> str:
    """A Linear's weight and bias, or a shared MLP's matrix and its BatchNorm, go together."""
    head, _, last = name.rpartition(".")
    if head.endswith("weights"):
        return f"{head.removesuffix('weights')}norms.{last}"
    return head or name


def _load(target: nn.Module, weights: dict[str, Tensor], path: Path) -> list[str]:
    state, sizes = target.state_dict(), {n: p.numel() for n, p in target.named_parameters()}
    misfits = {
        _layer_of(n) for n in state if n not in weights or weights[n].shape != state[n].shape
    }
    fitting = {name: weights[name] for name in state if _layer_of(name) not in misfits}
    loaded, total = sum(sizes.get(name, 0) for name in fitting), sum(sizes.values())
    if loaded <= _LEAST_SHARE * min(total, sum(w.numel() for w in weights.values())):
        raise UsageError(
            f"{path} fits only {loaded:,} of {total:,} parameters. "
            "Give a model with the same backbone, or train from scratch"
        )
    target.load_state_dict(fitting, strict=False)
    return [
        f"Loaded {loaded:,} of {total:,} parameters from {path}: {_summary(set(fitting), sizes)}.",
        f"Starting fresh: {_summary(sizes.keys() - fitting.keys(), sizes) or 'nothing'}.",
    ]


def _summary(chosen: set[str], sizes: dict[str, int]) -> str:
    """Name the largest modules that are chosen whole, with repeated ones as `layers.*`."""
    others = {name[:i] for name in sizes.keys() - chosen for i, c in enumerate(name) if c == "."}
    modules = []
    for name in filter(chosen.__contains__, sizes):
        prefixes = (name[:i] for i, c in enumerate(name + ".") if c == ".")
        modules.append(next(prefix for prefix in prefixes if prefix not in others))

    def pattern(module: str) -> str:
        return ".".join("*" if part.isdigit() else part for part in module.split("."))

    unique = list(dict.fromkeys(modules))
    repeats = Counter(map(pattern, unique))
    return ", ".join(dict.fromkeys(pattern(m) if repeats[pattern(m)] > 2 else m for m in unique))


def _input_changes(card: ModelCard, source: ModelCard) -> list[str]:
    changes = differences(card.settings.inputs, source.settings.inputs)
    relevant = [line for line in changes if line.startswith(("color", "xyz", "shape"))]
    return [f"The loaded weights learnt on other inputs: here inputs.{line}." for line in relevant]
