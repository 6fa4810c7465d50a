"""Starting a model from another's weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from dest3d.config.card import ModelCard
from dest3d.config.serialization import differences
from dest3d.errors import UsageError
from dest3d.model.detector import Detector
from dest3d.model.model_file import read_model
from dest3d.model.network import Network
from detdata import class_indices

_LEAST_SHARE = 0.1
"""Of the receiving parameters, or of the source's. With less, the wrong file was probably given."""


def init_from(detector: Detector, path: Path) -> list[str]:
    """Load all that fits by name and shape, and each class by its name. Returns a report."""
    card, weights = read_model(path)
    places = class_indices(detector.classes, card.classes).tolist()
    notes = _input_changes(detector.card, card)
    if card.classes != detector.classes:
        fresh = detector.network.state_dict()
        for name, (rows, others) in _class_layers(card).items():
            old, new = weights.pop(name), fresh.get(name)
            shape = (rows * len(places) + others, *old.shape[1:])
            if new is not None and new.shape == shape and max(places) >= 0:
                weights[name] = _with_known_classes(new, old, places, rows, others)
        notes.append(_class_report(detector.classes, card.classes))
    if type(card.settings.head) is type(detector.card.settings.head):
        _keep_mean_sizes(detector, card, places)
    return _load(detector.network, weights, path) + notes


def init_backbone_from(detector: Detector, path: Path) -> list[str]:
    """Load another model's backbone alone, or into a backbone that holds one of its kind."""
    card, weights = read_model(path)
    backbone, kind = detector.network.backbone, type(_empty_network(card).backbone)
    target = next((module for module in backbone.modules() if type(module) is kind), backbone)
    own = {name: weight for name, weight in weights.items() if name.startswith("backbone.")}
    report = _load(nn.ModuleDict({"backbone": target}), own, path)
    return report + _input_changes(detector.card, card)


def _empty_network(card: ModelCard) -> Network:
    with torch.device("meta"):
        return Detector(card).network


def _class_layers(card: ModelCard) -> dict[str, tuple[int, int]]:
    """The weights that grow with the classes: the rows of each class, and those that follow all."""
    wider = replace(card, mean_sizes=(*card.mean_sizes, (1, 1, 1)))
    own, other = (_empty_network(one).state_dict() for one in (card, wider))
    growth = {n: len(other[n]) - len(own[n]) for n in own if own[n].shape != other[n].shape}
    return {n: (rows, len(own[n]) - rows * len(card.classes)) for n, rows in growth.items()}


def _with_known_classes(
    new: Tensor, old: Tensor, places: list[int], rows: int, others: int
) -> Tensor:
    """`places` has each new class's index among the old ones, or -1."""
    blocks = [
        new.narrow(0, index * rows, rows) if place < 0 else old.narrow(0, place * rows, rows)
        for index, place in enumerate(places)
    ]
    return torch.cat([*blocks, old[len(old) - others :]])  # such as the background's row


def _keep_mean_sizes(detector: Detector, source: ModelCard, places: list[int]) -> None:
    """A head may have learnt each class's sizes relative to its mean."""
    sizes = tuple(
        own if place < 0 else source.mean_sizes[place]
        for own, place in zip(detector.card.mean_sizes, places, strict=True)
    )
    detector.card = replace(detector.card, mean_sizes=sizes)
    detector.network.head.mean_sizes.copy_(torch.tensor(sizes))


def _class_report(classes: Sequence[str], known: Sequence[str]) -> str:
    def missing(names: Sequence[str], among: Sequence[str]) -> list[str]:
        return [n for n, place in zip(names, class_indices(names, among), strict=True) if place < 0]

    new = missing(classes, known)
    groups = {
        "Classes that it knows already": [name for name in classes if name not in new],
        "New classes": new,
        "Classes that are dropped": missing(known, classes),
    }
    return " ".join(f"{title}: {', '.join(names)}." for title, names in groups.items() if names)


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
    shares = []
    for part, module in target.named_children():
        own = [name for name, _ in module.named_parameters(part)]
        if kept := sum(sizes[name] for name in own if name in fitting):
            share = kept / sum(sizes[name] for name in own)
            amount = "all" if share == 1 else f"{int(100 * share)}%"
            shares.append(f"{amount} of the {part.replace('_', ' ')}")
    return [
        f"Kept from {path}: {', '.join(shares)} ({loaded:,} of {total:,} parameters).",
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
    relevant = [line for line in changes if line.startswith(("color", "xyz", "height", "shape"))]
    return [f"The loaded weights learnt on other inputs: here inputs.{line}." for line in relevant]
