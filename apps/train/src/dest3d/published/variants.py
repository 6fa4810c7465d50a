"""Which variant of its family a checkpoint holds, from its shapes and its saved command line."""

from dataclasses import replace
from typing import Any

from dest3d.published.checkpoint import Checkpoint
from dest3d.settings import ModelSettings


def vdetr(base: Any, checkpoint: Checkpoint) -> ModelSettings:
    weights, options = checkpoint
    channels = weights["pre_encoder.conv1.kernel"].shape[1]
    color = bool(options.get("use_color", True))
    inputs = replace(
        base.inputs,
        color=color,
        xyz=channels == 6 or not color,
        color_norm="centered" if options.get("color_mean", -1) >= 0 else "scannet",
    )
    head = replace(
        base.head,
        queries=len(weights["decoder.query_embed.weight"]),
        anchors="unit" if options.get("hard_anchor", True) else "class_mean",
    )
    backbone = replace(
        base.backbone,
        voxel=options.get("voxel_size", base.backbone.voxel),
        points=options.get("preenc_npoints", base.backbone.points),
    )
    decoder = replace(base.decoder, layers=checkpoint.count("decoder.layers"))
    return replace(base, inputs=inputs, backbone=backbone, head=head, decoder=decoder)


def groupfree(base: Any, checkpoint: Checkpoint) -> ModelSettings:
    weights, options = checkpoint
    if options.get("sampling", "kps") != "kps" or options.get("use_height"):
        raise ValueError("it was trained with sampling other than kps, or with use_height")
    first, layers = (
        weights["backbone_net.sa1.mlp_module.layer0.conv.weight"],
        checkpoint.count("decoder"),
    )
    by_class = "proposal_head.size_class_head.weight" in weights
    head = replace(
        base.head,
        queries=options.get("num_target", base.head.queries),
        sizes="by_class" if by_class else "direct",
        size_target="extent" if base.inputs.frame == "camera" and not by_class else "box",
    )
    return replace(
        base,
        inputs=_point_inputs(base, checkpoint, first.shape[1], "num_point"),
        backbone=replace(base.backbone, multiplier=len(first) / 64),
        head=head,
        decoder=replace(
            base.decoder, layers=layers, heads=options.get("nhead", base.decoder.heads)
        ),
        postprocess=replace(
            base.postprocess, stages=layers + 1 if base.inputs.frame == "camera" else 3
        ),
    )


def detr(base: Any, checkpoint: Checkpoint) -> ModelSettings:
    weights, options = checkpoint
    channels = weights["pre_encoder.mlp_module.layer0.conv.weight"].shape[1]
    return replace(
        base,
        inputs=_point_inputs(base, checkpoint, channels, "num_points"),
        head=replace(base.head, queries=options.get("nqueries", base.head.queries)),
        decoder=replace(base.decoder, layers=checkpoint.count("decoder.layers")),
    )


def _point_inputs(base: ModelSettings, checkpoint: Checkpoint, channels: int, option: str) -> Any:
    points = checkpoint.options.get(option, base.inputs.points)
    inputs = replace(base.inputs, points=points, eval_points=points, color=channels == 6)
    return (
        replace(inputs, color_norm="centered")
        if inputs.color and inputs.frame == "camera"
        else inputs
    )
