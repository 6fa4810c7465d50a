"""The published models with their recipes. A variant changes a few fields of another preset."""

from dataclasses import replace
from typing import Literal, NamedTuple

from dest3d.config.builtin import (
    DecoderSettings,
    DenseSettings,
    DETREncoderSettings,
    DETRSettings,
    GroupFreeSettings,
    NoDecoderSettings,
    PointNetSettings,
    SparseResNetSettings,
    TransformerSettings,
    VDETRSettings,
    VoteSettings,
)
from dest3d.config.settings import OptimizerSettings, Settings
from detdata.settings import AugmentSettings, InputSettings, RoomSettings
from detheads.settings import PostprocessSettings
from issm.settings import LayerSettings


class Preset(NamedTuple):
    settings: Settings
    published: tuple[float, ...] = ()
    """The published mAP@0.25 and, if there is one, mAP@0.5, in per cent."""


def dest_tiny() -> Settings:
    """A small DEST that learns in minutes on a laptop. It is ours, not the paper's."""
    layer = LayerSettings(state_hidden=128, dropout=0, drop_path=0)
    return Settings(
        inputs=InputSettings(points=12_000, eval_points=12_000, color=None, shape=True),
        backbone=SparseResNetSettings(
            voxel=0.05, widths=(32, 64, 96), blocks=(1, 1, 1), width=64, points=384, shortcut=True
        ),
        head=VDETRSettings(
            width=64,
            queries=96,
            queries_from="features",
            dropout=0,
            ffn_dropout=0,
            # The yaw is the slowest thing to learn, so it weighs more than in V-DETR.
            giou_weight=1,
            heading_class_weight=1,
            heading_residual_weight=2,
        ),
        decoder=DecoderSettings(layers=2, heads=2, layer=layer),
        facing=False,
        epochs=None,
        batch_size=2,
        optimizer=OptimizerSettings(rate=2e-3, weight_decay=0.01, warmup=0.04),
        augment=AugmentSettings(crop=None, turn_rotated=180, shift=0.1, scale=(0.9, 1.1)),
        rooms=RoomSettings(points=20_000),
    )


def dest_starter() -> Settings:
    """Makes the starter model from simulated scans alone. It is ours, not the paper's."""
    layer = LayerSettings(state_hidden=128, dropout=0, drop_path=0)
    return Settings(
        inputs=InputSettings(
            points=25_000,
            eval_points=35_000,
            color_norm="centered",
            color_dropout=0.2,
            shape=True,
            tile=10.0,
            align=True,
            ceiling=False,
        ),
        backbone=SparseResNetSettings(
            voxel=0.03, widths=(48, 96, 96), blocks=(1, 2, 1), width=96, points=1024
        ),
        head=DenseSettings(width=64, queries=160),
        decoder=DecoderSettings(layers=2, heads=2, layer=layer),
        postprocess=PostprocessSettings(voting=0.5),
        rotated=True,
        facing=False,
        scene_weight=0,
        mirrors=4,
        epochs=160,
        validate_every=40,
        batch_size=4,
        optimizer=OptimizerSettings(
            method="muon", rate=2e-3, weight_decay=0.05, clip=10, warmup=0.01
        ),
        augment=AugmentSettings(
            crop=None,
            turn=3,
            any_turn=0.2,
            quarter_turns=True,
            tilt=2.5,
            thinning=0.72,
            shift=0.1,
            scale=(0.9, 1.1),
        ),
        rooms=RoomSettings(train=200, val=24, points=40_000, simulated=True),
    )


def finetune() -> Settings:
    """A gentle recipe for a few labelled scans, for the network of whichever model --init names."""
    starter = dest_starter()
    return replace(
        starter,
        rotated=None,
        epochs=None,
        steps=200,
        validate_every=5,
        max_time="5m",
        batch_size=1,
        freeze_batchnorm=True,
        optimizer=OptimizerSettings(
            rate=2e-5, class_factor=50, new_class_factor=500, weight_decay=0, clip=10, warmup=0.05
        ),
        augment=replace(starter.augment, turn=1, tilt=1, thinning=0.4),
        rooms=RoomSettings(),
    )


def vdetr() -> Settings:
    return Settings(
        backbone=SparseResNetSettings(), head=VDETRSettings(), decoder=TransformerSettings()
    )


def dest_vdetr() -> Settings:
    decoder = DecoderSettings(layers=8, heads=4, layer=LayerSettings(state_hidden=256))
    return replace(vdetr(), decoder=decoder)


def vdetr_on_sunrgbd(scannet: Settings) -> Settings:
    inputs = replace(scannet.inputs, color_norm="centered", frame="camera", eval_points=100_000)
    return replace(scannet, inputs=inputs, augment=_SUNRGBD_AUGMENT, rooms=_VIEWS)


_SCANNET_AUGMENT = AugmentSettings(crop=None, shift=0, scale=(1, 1))
_SUNRGBD_AUGMENT = AugmentSettings(crop=None, flips=("x",), turn=30, shift=0, scale=(0.85, 1.15))
_SUNRGBD_INPUTS = InputSettings(points=20_000, eval_points=20_000, color=False, frame="camera")
_VIEWS = RoomSettings(rotated=True, view="camera")


def groupfree_s() -> Settings:
    return Settings(
        inputs=InputSettings(points=50_000, eval_points=50_000, color=False),
        backbone=PointNetSettings(),
        head=GroupFreeSettings(),
        decoder=TransformerSettings(style="groupfree", layers=6, heads=8, hidden=2048),
        postprocess=PostprocessSettings(stages=3, min_points=5),
        scene_weight=10,  # GroupFree's own terms are all multiplied by 10
        epochs=400,
        batch_size=32,
        sync_batchnorm=False,
        optimizer=OptimizerSettings(
            rate=6e-3, decoder_factor=0.1, weight_decay=5e-4, warmup=0, drops=(280 / 400, 340 / 400)
        ),
        augment=_SCANNET_AUGMENT,
    )


def groupfree_l() -> Settings:
    small = groupfree_s()
    return replace(
        small,
        backbone=PointNetSettings(multiplier=2),
        head=GroupFreeSettings(queries=512),
        decoder=small.decoder.resized(layers=12),
    )


def groupfree_s_sunrgbd() -> Settings:
    return replace(
        groupfree_s(),
        inputs=_SUNRGBD_INPUTS,
        head=GroupFreeSettings(
            sizes="direct",
            sampling_weight=0.2,
            objectness_weight=0.4,
            center_delta=1 / 9,
            size_delta=0.0625,
            heading_delta=0.04,
        ),
        postprocess=PostprocessSettings(stages=7, min_points=5),
        epochs=600,
        optimizer=OptimizerSettings(
            rate=4e-3, decoder_factor=0.05, weight_decay=1e-8, warmup=0, drops=(0.7, 0.8, 0.9)
        ),
        augment=_SUNRGBD_AUGMENT,
        rooms=_VIEWS,
    )


def dest_on(groupfree: Settings) -> Settings:
    dest = replace(groupfree, decoder=DecoderSettings(layers=groupfree.decoder.layers))
    if groupfree.inputs.frame == "camera":
        return replace(dest, optimizer=replace(dest.optimizer, weight_decay=1e-7))
    return replace(dest, augment=replace(dest.augment, scale=(0.9, 1.1)))


def detr() -> Settings:
    return Settings(
        inputs=InputSettings(points=40_000, eval_points=40_000, color=False),
        backbone=DETREncoderSettings(masked=False),
        head=DETRSettings(),
        decoder=TransformerSettings(style="3detr"),
        postprocess=PostprocessSettings(min_points=5, min_objectness=0.05),
        epochs=1080,
        optimizer=OptimizerSettings(rate=5e-4, warmup=9 / 1080),
        augment=replace(_SCANNET_AUGMENT, crop=(0.5, 0.8)),
    )


def detr_m(
    layers: int = 8, fusion: Literal["none", "add", "concat", "replace"] = "none"
) -> Settings:
    return replace(
        detr(),
        backbone=DETREncoderSettings(dropout=0.3, fusion=fusion),
        head=DETRSettings(memory_layers=2),
        decoder=TransformerSettings(style="3detr", layers=layers),
    )


def detr_sunrgbd(masked: bool) -> Settings:
    return replace(
        detr(),
        inputs=_SUNRGBD_INPUTS,
        backbone=DETREncoderSettings(masked=masked),
        head=DETRSettings(
            queries=128,
            memory_layers=2 if masked else 3,
            giou_cost=3,
            center_cost=5,
            objectness_cost=5,
            class_weight=0.8 if masked else 1,
            giou_weight=0,
            background_weight=0.1,
        ),
        optimizer=OptimizerSettings(rate=7e-4, warmup=9 / 1080),
        augment=replace(_SUNRGBD_AUGMENT, crop=(0.75, 0.75)),
        rooms=_VIEWS,
    )


def votenet() -> Settings:
    return Settings(
        inputs=InputSettings(points=40_000, eval_points=40_000, color=False, height=True),
        backbone=PointNetSettings(width=256),
        head=VoteSettings(),
        decoder=NoDecoderSettings(),
        postprocess=PostprocessSettings(min_points=5, min_objectness=0.05),
        scene_weight=10,  # for a DEST decoder, if one is added: the loss is scaled as GroupFree's
        epochs=180,
        optimizer=_votenet_optimizer(1e-3, epochs=180, drops=(80, 120, 160)),
        augment=_SCANNET_AUGMENT,
    )


def mlcvnet() -> Settings:
    optimizer = _votenet_optimizer(1e-2, epochs=250, drops=(120, 160, 200))
    return replace(votenet(), head=_MLCVNET_HEAD, epochs=250, optimizer=optimizer)


def votenet_sunrgbd(head: VoteSettings) -> Settings:
    """MLCVNet has no published recipe for SUN RGB-D, so its head takes this one too."""
    return replace(
        votenet(),
        inputs=replace(_SUNRGBD_INPUTS, height=True),
        head=replace(head, vote_target="box"),
        augment=_SUNRGBD_AUGMENT,
        rooms=_VIEWS,
    )


def _votenet_optimizer(rate: float, epochs: int, drops: tuple[int, ...]) -> OptimizerSettings:
    """Plain Adam. The published recipes count their times in epochs."""
    return OptimizerSettings(
        rate=rate,
        weight_decay=0,
        clip=None,
        warmup=0,
        drops=tuple(drop / epochs for drop in drops),
        momentum_halving=20 / epochs,
    )


_MLCVNET_HEAD = VoteSettings(
    patch_context=True, object_context=True, scene_context=True, negative_distance=0.3
)

PRESETS = {
    "dest_tiny": Preset(dest_tiny()),
    "dest_starter": Preset(dest_starter()),
    "finetune": Preset(finetune()),
    "dest_vdetr": Preset(dest_vdetr(), (78.5, 66.6)),
    "vdetr": Preset(vdetr(), (77.4, 65.0)),
    "dest_groupfree_s": Preset(dest_on(groupfree_s()), (68.8, 53.2)),
    "dest_groupfree_l": Preset(dest_on(groupfree_l()), (71.3, 58.1)),
    "groupfree_s": Preset(groupfree_s(), (67.3, 48.9)),
    "groupfree_l": Preset(groupfree_l(), (69.1, 52.8)),
    "3detr": Preset(detr(), (62.1, 37.9)),
    "3detr_m": Preset(detr_m(), (65.0, 47.0)),
    "3detr_m_10l": Preset(detr_m(10), (65.34, 44.72)),
    "3detr_m_add": Preset(detr_m(10, "add"), (65.68, 45.69)),
    "3detr_m_concat": Preset(detr_m(10, "concat"), (66.24, 47.25)),
    "3detr_m_replace": Preset(detr_m(10, "replace"), (66.46, 45.17)),
    "votenet": Preset(votenet(), (58.0, 35.0)),
    "mlcvnet": Preset(mlcvnet(), (64.5, 41.4)),
    "dest_vdetr_sunrgbd": Preset(vdetr_on_sunrgbd(dest_vdetr()), (68.4, 51.8)),
    "vdetr_sunrgbd": Preset(vdetr_on_sunrgbd(vdetr()), (67.5, 50.4)),
    "dest_groupfree_s_sunrgbd": Preset(dest_on(groupfree_s_sunrgbd()), (65.3, 48.4)),
    "groupfree_s_sunrgbd": Preset(groupfree_s_sunrgbd(), (63.0, 45.2)),
    "3detr_sunrgbd": Preset(detr_sunrgbd(masked=False), (58.0, 30.3)),
    "3detr_m_sunrgbd": Preset(detr_sunrgbd(masked=True), (59.1, 30.3)),
    "votenet_sunrgbd": Preset(votenet_sunrgbd(VoteSettings()), (57.0, 32.0)),
    "mlcvnet_sunrgbd": Preset(votenet_sunrgbd(_MLCVNET_HEAD), (59.8,)),
}
