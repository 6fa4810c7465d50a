"""The checkpoints of GroupFree, 3DETR and V-DETR, as our models."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from dest3d.config.card import ModelCard
from dest3d.config.presets import PRESETS
from dest3d.config.serialization import differences
from dest3d.config.settings import ModelSettings
from dest3d.errors import UsageError
from dest3d.model.detector import Detector
from dest3d.model.published import names, variants
from dest3d.model.published.checkpoint import Checkpoint, read_checkpoint
from detdata.layouts import benchmarks
from detdata.tiling import MAX_TILE


class Family(NamedTuple):
    """The checkpoints of one published repository."""

    presets: tuple[str, ...]
    """Those of which it has released one."""
    layout: names.Layout
    variant: Callable[[Any, Checkpoint], ModelSettings]
    """From a preset's settings to those of the model that a file holds."""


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
]


def import_checkpoint(path: Path, preset: str) -> tuple[Detector, list[str]]:
    """Account for every key of the file and every weight of the model. Returns a report."""
    families = {name: family for family in FAMILIES for name in family.presets}
    if preset not in families:
        raise UsageError(
            f"No checkpoint of {preset!r} is published. Choose from {', '.join(families)}"
        )
    checkpoint, base = read_checkpoint(path), PRESETS[preset].settings.model
    _, layout, variant = families[preset]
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
        mean_sizes=tuple(sizes.values()),
        origin=f"{preset}, imported from {path.name}",
    )
    detector = Detector(card)
    wanted, found = detector.network.state_dict(), {}
    used = {k: w for k, w in checkpoint.weights.items() if not re.search(layout.redundant, k)}
    faults = []
    for key, weight in used.items():
        name = _renamed(key, layout)
        if name not in wanted or name in found:
            faults.append(f"{key} has no place")
        elif _squeezed(weight) != _squeezed(wanted[name]):
            faults.append(f"{key} has shape {tuple(weight.shape)}, not {tuple(wanted[name].shape)}")
        else:
            found[name] = weight.reshape(wanted[name].shape)
    faults += [f"nothing fills {name}" for name in wanted if name not in found]
    if faults:
        raise UsageError(
            f"{path} is not a checkpoint of {preset}: {'; '.join(faults[:3])} ({len(faults)} such "
            "faults in all). Choose another --preset"
        )
    detector.network.load_state_dict(found)
    spare = len(checkpoint.weights) - len(used)
    return detector, [
        f"Of {len(checkpoint.weights)} keys, {len(used)} are loaded "
        f"and {spare} are copies or constants.",
        *(f"As the file has it, {line}." for line in changes),
    ]


def _renamed(key: str, layout: names.Layout) -> str:
    for pattern, replacement in layout.rules:
        key = re.sub(pattern, replacement, key)
    return key


def _squeezed(weight: Tensor) -> list[int]:
    """A 1x1 convolution is a Linear with more axes."""
    return [size for size in weight.shape if size != 1]
