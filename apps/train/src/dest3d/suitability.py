"""Whether data suits a model."""

from dest3d.settings import ModelSettings
from detdata import DataError, Dataset, Scene
from detdata.layouts.benchmarks import SPLIT_SIZES
from detdata.orientation import frame_doubt
from detdata.settings import FileSettings

_EXPORT_CAP = 50_000


def require_plausible(
    scene: Scene, source: str, data: Dataset, stated: FileSettings, with_up: bool = True
) -> None:
    """Stop on an own scan whose scale or up axis looks wrong, unless the user has stated it."""
    if data.benchmark:
        return
    with_up = with_up and data.frame == "room" and not stated.up
    if doubt := frame_doubt(scene.xyz, scale=not stated.units, up=with_up):
        raise DataError(f"{source} {doubt}")


def shortfalls(data: Dataset, settings: ModelSettings, training: bool) -> list[str]:
    """Why a benchmark's data cannot give the published score."""
    if data.benchmark is None:
        return []
    reasons = []
    splits = zip(
        ("training", "validation"), (data.train, data.val), SPLIT_SIZES[data.benchmark], strict=True
    )
    for split, entries, official in list(splits)[not training :]:
        if len(entries) != official:
            reasons.append(f"it has {len(entries):,} of the {official:,} {split} scenes")
    wants_more = max(settings.inputs.points, settings.inputs.eval_points or 0) > _EXPORT_CAP
    if wants_more and max(len(e.load().xyz) for e in [*data.val, *data.train][:8]) == _EXPORT_CAP:
        reasons.append(f"its scans were cut to {_EXPORT_CAP:,} points ('dest3d prepare' keeps all)")
    if data.benchmark == "sunrgbd" and data.label_version != "v1":
        reasons.append("it has v2 labels, and GroupFree and 3DETR published with v1")
    return [f"This data cannot give the published score: {reason}" for reason in reasons]
