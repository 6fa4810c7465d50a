"""The authors' names for their weights, and ours. Each rule in a list rewrites a key in turn."""

from typing import NamedTuple


class Layout(NamedTuple):
    rules: list[tuple[str, str]]
    redundant: str = "$^"
    """Keys that repeat another, or hold a constant."""


_SHARED_MLP = [
    (r"\.(?:mlp_module|mlp)\.layer(\d)\.conv\.weight", r".weights.\1"),
    (r"\.(?:mlp_module|mlp)\.layer(\d)\.bn\.bn", r".norms.\1"),
]
_EMBEDDING = [(r"position_embedding_head\.3", "4"), (r"position_embedding_head\.", "")]
_LAYER = [
    (r"^(decoder\.layers\.\d+)\.self_attn", r"\1.self_attention"),
    (r"^(decoder\.layers\.\d+)\.multihead_attn", r"\1.cross_attention"),
    (r"^(decoder\.layers\.\d+)\.linear1", r"\1.ffn.0"),
    (r"^(decoder\.layers\.\d+)\.linear2", r"\1.ffn.3"),
    *((rf"^(decoder\.layers\.\d+)\.norm{i + 1}", rf"\1.norms.{i}") for i in range(3)),
]
_BOX_MLPS = [
    (r"sem_cls_head\.layers", "classes"),
    (r"(center|size)_head\.layers", r"\1"),
    (r"angle_cls_head\.layers", "heading_logits"),
    (r"angle_residual_head\.layers", "heading_residuals"),
    (r"^decoder\.norm", "head.norm"),
]

VDETR = Layout(
    [
        (r"^pre_encoder\.conv1\.kernel", "backbone.stem.conv.weight"),
        (r"^pre_encoder\.norm1\.bn", "backbone.stem.norm"),
        *((rf"^pre_encoder\.layer{i + 1}", f"backbone.stages.{i}") for i in range(4)),
        *((rf"^up_block_{i + 1}\.[01]", f"backbone.ups.{i}.up") for i in range(3)),
        *((rf"^up_block_{i + 1}\.[34]", f"backbone.ups.{i}.smooth") for i in range(3)),
        (r"^out_block_0\.[01]", "backbone.out"),
        (r"^(backbone.*)\.(?:conv|norm)1", r"\1.first"),
        (r"^(backbone.*)\.(?:conv|norm)2", r"\1.second"),
        (r"downsample\.[01]", "skip"),
        (r"\.kernel$", ".conv.weight"),
        (r"\.bn\.", ".norm."),
        (r"^encoder_to_decoder_projection\.layers", "head.projection"),
        (r"^decoder\.pointcls_heads\.layers", "head.point_classes"),
        (r"^decoder\.first_layer\.norm", "head.ffn_norm"),
        (r"^decoder\.first_layer\.linear1", "head.ffn.0"),
        (r"^decoder\.first_layer\.linear2", "head.ffn.3"),
        (r"^decoder\.query_embed\.weight", "head.query_table"),
        (r"^decoder\.mlp_heads", "head.mlps"),
        (r"^decoder\.query_pos_projection\.(\d+)", r"decoder.positions.\1.boxes"),
        (r"cpb_mlps\.(\d)", r"bias.tables.\1.mlp"),
        *(
            (rf"multihead_attn\.{a}\.", f"multihead_attn.{b}.")
            for a, b in (("q", "query"), ("k", "key"), ("v", "value"), ("proj", "out"))
        ),
        *_BOX_MLPS,
        *_EMBEDDING,
        *_LAYER,
    ],
    redundant="relative_coords_table$",
)

GROUPFREE = Layout(
    [
        *((rf"^backbone_net\.sa{i + 1}", f"backbone.down.{i}") for i in range(4)),
        *((rf"^backbone_net\.fp{i + 1}", f"backbone.up.{i}") for i in range(2)),
        *_SHARED_MLP,
        (r"^proposal_head", "head.first"),
        (r"^prediction_heads", "head.mlps"),
        (r"^(head\..*)\.((?:conv|bn)\d)", r"\1.trunk.\2"),
        (r"^points_obj_cls", "head.sampler"),
        *(
            (rf"\.{a}\.", f".{b}.")
            for a, b in (("conv1", 0), ("bn1", 1), ("conv2", 4), ("bn2", 5), ("conv3", 8))
        ),
        ("objectness_scores_head", "objectness"),
        ("center_residual_head", "center"),
        ("heading_class_head", "heading_logits"),
        ("heading_residual_head", "heading_residuals"),
        ("size_class_head", "size_logits"),
        ("size_(?:residual|pred)_head", "size"),
        ("sem_cls_scores_head", "classes"),
        ("^decoder_query_proj", "head.state_projection"),
        ("^decoder_key_proj", "head.projection"),
        (r"^decoder\.(\d+)\.self_posembed", r"decoder.positions.\1.boxes"),
        (r"^decoder\.(\d+)\.cross_posembed", r"decoder.positions.\1.points"),
        (r"^decoder\.(\d+)", r"decoder.layers.\1"),
        *_EMBEDDING,
        *_LAYER,
    ],
    redundant="^decoder_(self|cross)_posembeds",
)

DETR = Layout(
    [
        ("^pre_encoder", "backbone.pre_encoder"),
        (r"^encoder\.interim_downsampling", "backbone.halve"),
        *_SHARED_MLP,
        (r"^encoder\.layers", "backbone.layers"),
        (r"^(backbone.*)\.self_attn\.in_proj_", r"\1.qkv."),
        (r"^(backbone.*)\.self_attn\.out_proj", r"\1.out"),
        (r"^(backbone.*)\.linear1", r"\1.expand"),
        (r"^(backbone.*)\.linear2", r"\1.project"),
        (r"^(backbone.*)\.norm1", r"\1.attention_norm"),
        (r"^(backbone.*)\.norm2", r"\1.ffn_norm"),
        # Theirs has three modules a step, and ours four.
        *(
            (rf"^encoder_to_decoder_projection\.layers\.{i}", f"head.projection.{i + i // 3}")
            for i in range(8)
        ),
        (r"^pos_embedding\.gauss_B", "decoder.fourier.frequencies"),
        (r"^query_projection\.layers", "decoder.fourier.queries"),
        ("^mlp_heads", "head.mlps"),
        *_BOX_MLPS,
        *_LAYER,
    ]
)
