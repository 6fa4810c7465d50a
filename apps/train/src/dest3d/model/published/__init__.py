"""The checkpoints of GroupFree, 3DETR, V-DETR, VoteNet and MLCVNet, as our models."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dest3d.config.card import ModelCard
from dest3d.config.presets import PRESETS
from dest3d.config.serialization import differences
from dest3d.config.settings import ModelSettings
from dest3d.errors import UsageError
from dest3d.model.detector import Detector
from dest3d.model.published import names, variants
from dest3d.model.published.checkpoint import Checkpoint, read_checkpoint, read_mean_sizes
from detdata.layouts import benchmarks
from detdata.tiling import MAX_TILE


class Family(NamedTuple):
    """The checkpoints of one published repository."""

    presets: tuple[str, ...]
    """Those that it can train."""
    layout: names.Layout
    variant: Callable[[Any, Checkpoint], ModelSettings]
    """From a preset's settings to those of the model that a file holds."""
    min_score: float = ModelCard.min_score


FAMILIES = [
    Family(("vdetr",), names.VDETR, variants.vdetr),
    Family(
        ("groupfree_s", "groupfree_l", "groupfree_s_sunrgbd"), names.GROUPFREE, variants.groupfree
    ),
    Family(
        ("3detr", "3detr_m", "3detr_m_10l", "3detr_sunrgbd", "3detr_m_sunrgbd"),
        names.DETR,
        variants.detr,
    ),
    Family(
        ("votenet", "votenet_sunrgbd", "mlcvnet", "mlcvnet_sunrgbd"),
        names.VOTENET,
        variants.votenet,
        min_score=0.8,  # even odds, since its loss weighs an object as four backgrounds
    ),
]


def import_checkpoint(
    path: Path, preset: str, mean_sizes: Path | None = None
) -> tuple[Detector, list[str]]:
    """Account for every key of the file and every weight of the model. Returns a report.

    `mean_sizes` is a NumPy file of the sizes that it was trained with, if not the benchmark's.
    """
    families = {name: family for family in FAMILIES for name in family.presets}
    if preset not in families:
        raise UsageError(
            f"No checkpoint of {preset!r} is published. Choose from {', '.join(families)}"
        )
    checkpoint, base = read_checkpoint(path), PRESETS[preset].settings.model
    _, layout, variant, min_score = families[preset]
    sunrgbd = preset.endswith("_sunrgbd")
    try:
        settings = variant(base, checkpoint)
    except (KeyError, ValueError) as error:
        raise UsageError(
            f"{path} is not a checkpoint of {preset} ({error}). Choose another --preset"
        ) from error

    changes = differences(settings, base)
    inputs = replace(
        settings.inputs, align=not sunrgbd, ceiling=False, tile=None if sunrgbd else MAX_TILE
    )
    settings = replace(settings, inputs=inputs, rotated=sunrgbd)
    sizes = benchmarks.SUNRGBD_SIZES if sunrgbd else benchmarks.SCANNET_SIZES
    card = ModelCard(
        settings=settings,
        classes=tuple(sizes),
        mean_sizes=read_mean_sizes(mean_sizes, len(sizes)) if mean_sizes else tuple(sizes.values()),
        origin=f"{preset}, imported from {path.name}",
        min_score=min_score,
    )
    detector = Detector(card)
    used = {k: w for k, w in checkpoint.weights.items() if not re.search(layout.redundant, k)}
    found, faults = _fitted(used, detector.network.state_dict(), layout)
    if faults:
        raise UsageError(
            f"{path} is not a checkpoint of {preset}: {'; '.join(faults[:3])} ({len(faults)} such "
            "faults in all). Choose another --preset"
        )
    detector.network.load_state_dict(found)
    spare = len(checkpoint.weights) - len(used)
    report = [
        f"Of {len(checkpoint.weights)} keys, {len(used)} are loaded "
        f"and {spare} are copies or constants.",
        *(f"As the file has it, {line}." for line in changes),
    ]
    if variants.is_scanrefer(checkpoint):
        report.append("In the layout of ScanRefer and Scan2Cap, garbagebin is every other object.")
        if mean_sizes is None:
            report.append(
                "Warning: those two projects have their own mean sizes, so box sizes may be wrong "
                "by a quarter. Give their scannet_reference_means.npz as --mean-sizes."
            )
    return detector, report


def _fitted(
    weights: dict[str, Tensor], wanted: dict[str, Tensor], layout: names.Layout
) -> tuple[dict[str, Tensor], list[str]]:
    """The file's weights under our names and in our shapes, and all that does not fit."""
    found: dict[str, Tensor] = {}
    faults = []
    for key, weight in weights.items():
        places = _places(key, layout)
        if any(name not in wanted or name in found for name in places):
            faults.append(f"{key} has no place")
            continue
        parts = [wanted[name] for name in places]
        whole = torch.cat(parts) if len(parts) > 1 else parts[0]
        if _squeezed(weight) != _squeezed(whole):
            faults.append(f"{key} has shape {tuple(weight.shape)}, not {tuple(whole.shape)}")
            continue
        values = weight.flatten().split([part.numel() for part in parts])
        found |= {name: v.view_as(wanted[name]) for name, v in zip(places, values, strict=True)}
    zeros = {n: torch.zeros_like(w) for n, w in wanted.items() if re.search(layout.optional, n)}
    found = zeros | found
    return found, faults + [f"nothing fills {name}" for name in wanted if name not in found]


def _places(key: str, layout: names.Layout) -> list[str]:
    """Our name for a key, or several that share its rows."""
    for pattern, replacement in layout.rules:
        key = re.sub(pattern, replacement, key)
    module, _, last = key.rpartition(".")
    return [f"{module}.{part}.{last}" for part in layout.joined.get(module, ())] or [key]


def _squeezed(weight: Tensor) -> list[int]:
    """A 1x1 convolution is a Linear with more axes."""
    return [size for size in weight.shape if size != 1]
