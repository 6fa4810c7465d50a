"""Small forms of any model's settings."""

from dataclasses import replace
from typing import TypeVar

from dest3d.config.settings import Settings
from issm.settings import DecoderSettings
from pcbackbones.settings import (
    DETREncoderSettings,
    LevelSettings,
    PointNetSettings,
    SparseResNetSettings,
)

TRIAL_TIME = "90s"

AnySettings = TypeVar("AnySettings", bound=Settings)


def trial_of(settings: Settings) -> Settings:
    """The same network for a minute and a half, one room at a time, which any laptop can hold."""
    if settings.max_time is not None or settings.rooms.simulated:  # these need no other data
        return settings
    rooms = replace(settings.rooms, train=64, val=2)
    return replace(settings, epochs=None, max_time=TRIAL_TIME, batch_size=1, rooms=rooms)


def toy_of(full: AnySettings) -> AnySettings:
    """The same kinds of parts, so small that a run takes a second: for trying a set-up out."""
    levels = LevelSettings(points=(128, 64, 16, 8), radii=(0.5, 1, 2, 3), neighbors=(8, 8, 4, 4))
    backbone, decoder = (
        full.backbone,
        replace(full.decoder, layers=max(2, full.decoder.layers // 4), heads=2),
    )
    match backbone:
        case SparseResNetSettings():
            backbone = replace(backbone, voxel=0.08, widths=(8, 16), blocks=(1, 1), points=64)
        case PointNetSettings():
            backbone = replace(backbone, multiplier=max(1, backbone.multiplier) / 16, levels=levels)
        case DETREncoderSettings():
            backbone = replace(backbone, levels=levels)
    if isinstance(decoder, DecoderSettings):
        decoder = replace(decoder, layer=replace(decoder.layer, state_hidden=16))
    else:
        decoder = replace(decoder, hidden=16)
    return replace(
        full,
        inputs=replace(full.inputs, points=1000, eval_points=full.inputs.eval_points and 1000),
        backbone=replace(backbone, width=16),
        head=replace(full.head, width=16, queries=12),
        decoder=decoder,
        epochs=1,
        max_time=None,
        batch_size=2,
        rooms=replace(full.rooms, train=4, val=3, points=2000),
    )
