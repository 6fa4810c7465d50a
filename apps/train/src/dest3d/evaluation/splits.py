"""Which of a data set's scenes a model uses, and whether they can give the published score."""

from collections.abc import Sequence

from dest3d.config.card import ModelCard
from dest3d.config.settings import ModelSettings
from detdata import Dataset, Entry
from detdata.layouts.benchmarks import SPLIT_SIZES

NO_VALIDATION = "There is no validation scan, so scores are on the training scans"
_EXPORT_CAP = 50_000


def usable(entries: Sequence[Entry], data: Dataset, settings: ModelSettings) -> Sequence[Entry]:
    """Some published loaders drop a benchmark's scenes that have no box, from both splits."""
    drops = data.benchmark and settings.head.skips_empty_scenes
    return [entry for entry in entries if len(entry.boxes) or not drops]


def scored_entries(data: Dataset, settings: ModelSettings) -> tuple[Sequence[Entry], list[str]]:
    """The scenes to score, and what the user must know about that choice."""
    if entries := usable(data.val, data, settings):
        return entries, []
    return data.train, [NO_VALIDATION]


def unseen_entries(entries: Sequence[Entry], card: ModelCard) -> tuple[Sequence[Entry], list[str]]:
    """Those that the model did not learn from under any name, unless that leaves none."""
    learnt = set(card.trained_on)
    seen = {entry.source for entry in entries if learnt and entry.load().digest in learnt}
    if len(seen) == len(entries):
        return entries, ["The model was trained on all of these scans, so the scores flatter it"]
    notes = [f"{source} is left out, since the model was trained on it" for source in sorted(seen)]
    return [entry for entry in entries if entry.source not in seen], notes


def shortfalls(data: Dataset, settings: ModelSettings, training: bool) -> list[str]:
    """Why a benchmark's data cannot give the published score."""
    if data.benchmark is None:
        return []
    reasons = []
    splits = zip(
        ("training", "validation"), (data.train, data.val), SPLIT_SIZES[data.benchmark], strict=True
    )
    for split, entries, official in splits:
        if len(entries) != official and (training or split == "validation"):
            reasons.append(f"it has {len(entries):,} of the {official:,} {split} scenes")
    wants_more = max(settings.inputs.points, settings.inputs.eval_points or 0) > _EXPORT_CAP
    if wants_more and max(len(e.load().xyz) for e in [*data.val, *data.train][:8]) == _EXPORT_CAP:
        reasons.append(f"its scans were cut to {_EXPORT_CAP:,} points ('dest3d prepare' keeps all)")
    if data.benchmark == "sunrgbd" and data.label_version != "v1":
        reasons.append("it has v2 labels, and GroupFree and 3DETR published with v1")
    return [f"This data cannot give the published score: {reason}" for reason in reasons]
