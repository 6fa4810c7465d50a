"""Which variant of its family a checkpoint holds, from its shapes and its saved command line."""

from dataclasses import replace
from typing import Any

from dest3d.config.settings import ModelSettings
from dest3d.model.published.checkpoint import Checkpoint


def _require(checkpoint: Checkpoint, **ours: object) -> None:
    """These options change what a network computes, but need not change its weights' shapes."""
    for name, value in ours.items():
        if (saved := checkpoint.options.get(name, value)) != value:
            raise ValueError(f"it was trained with {name} {saved}, and only {value} is supported")


def vdetr(base: Any, checkpoint: Checkpoint) -> ModelSettings:
    weights, options = checkpoint
    _require(checkpoint, rpe_quant="bilinear_4_10", log_scale=512, layer_idx=0, q_content="random")
    _require(checkpoint, mlp_act="relu", mlp_norm="bn1d", pos_for_key=False, share_selfattn=False)
    _require(checkpoint, use_normals=False, use_superpoint=False, dataset_name="scannet")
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
    decoder = _decoder(base, checkpoint)
    return replace(base, inputs=inputs, backbone=backbone, head=head, decoder=decoder)


def groupfree(base: Any, checkpoint: Checkpoint) -> ModelSettings:
    weights, options = checkpoint
    _require(checkpoint, sampling="kps", use_height=False, transformer_activation="relu")
    _require(checkpoint, self_position_embedding="loc_learned")
    _require(checkpoint, cross_position_embedding="xyz_learned")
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
    _require(checkpoint, enc_type="masked" if base.backbone.masked else "vanilla")
    _require(checkpoint, enc_nhead=4, enc_activation="relu", pos_embed="fourier")
    _require(checkpoint, preenc_npoints=2048)
    channels = weights["pre_encoder.mlp_module.layer0.conv.weight"].shape[1]
    return replace(
        base,
        inputs=_point_inputs(base, checkpoint, channels, "num_points"),
        head=replace(base.head, queries=options.get("nqueries", base.head.queries)),
        decoder=_decoder(base, checkpoint),
    )


def _decoder(base: Any, checkpoint: Checkpoint) -> Any:
    heads = checkpoint.options.get("dec_nhead", base.decoder.heads)
    return replace(base.decoder, layers=checkpoint.count("decoder.layers"), heads=heads)


def _point_inputs(base: ModelSettings, checkpoint: Checkpoint, channels: int, option: str) -> Any:
    points = checkpoint.options.get(option, base.inputs.points)
    inputs = replace(base.inputs, points=points, eval_points=points, color=channels == 6)
    return (
        replace(inputs, color_norm="centered")
        if inputs.color and inputs.frame == "camera"
        else inputs
    )
