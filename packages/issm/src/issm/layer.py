"""One layer of DEST's decoder."""

from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from issm.blocks import BatchNorm, DropPath, PositionEmbedding, fill_padding
from issm.gffn import GFFN
from issm.ibs import IBS
from issm.linear import Linear, linear
from issm.settings import LayerSettings


class StateAttention(nn.Module):
    """Inter-state attention. Unlike in DETR, the values carry the position too."""

    def __init__(self, width: int, heads: int, dropout: float, drop_path: float) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, heads, dropout, batch_first=True)
        self.drop_path = DropPath(drop_path)
        self.norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, position: Tensor) -> Tensor:
        own = self.attention  # its forward pass would not use our quicker `linear`
        qkv = linear(states + position, own.in_proj_weight, own.in_proj_bias)
        query, key, value = qkv.unflatten(-1, (3, own.num_heads, -1)).permute(2, 0, 3, 1, 4)
        dropout = own.dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(query, key, value, None, dropout)
        update = linear(mixed.transpose(1, 2).flatten(2), own.out_proj.weight, own.out_proj.bias)
        return self.norm(states + self.drop_path(update))


class ISSMDecoderLayer(nn.Module):
    """Refines K states and the features of M scene points together.

    Args:
        width: the channels of both, a multiple of `heads`.
        updates_scene: false returns the scene as it was given, and saves those parameters.
        states: K. Only the mamba2 scan needs to know it beforehand.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        settings: LayerSettings = LayerSettings(),
        *,
        updates_scene: bool = True,
        states: int | None = None,
    ) -> None:
        super().__init__()
        dropout, drop_path, gated = settings.dropout, settings.drop_path, settings.gated
        gffn = partial(GFFN, width, dropout=dropout, drop_path=drop_path)
        self.point_embedding = PositionEmbedding(3, width)
        self.box_embedding = PositionEmbedding(6, width)
        self.scene_in = nn.Sequential(Linear(width, width, bias=False), BatchNorm(width), nn.SiLU())
        self.scene_norm = nn.LayerNorm(width)
        self.ibs = IBS(width, heads, settings, updates_scene=updates_scene, states=states)
        self.drop_path = DropPath(drop_path)
        self.state_ffn = gffn(settings.state_hidden, gated="states" in gated)
        self.state_attention = self.scene_ffn = None
        if settings.state_attention:
            self.state_attention = StateAttention(width, heads, dropout, drop_path)
        if updates_scene:
            self.scene_ffn = gffn(width, conv=settings.ffn_conv, gated="scene" in gated)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(
        self,
        scene: Tensor,
        states: Tensor,
        points: Tensor,
        boxes: Tensor,
        mask: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the new scene and states.

        Args:
            scene: (batch, M, width), in the order in which to scan it.
            states: (batch, K, width).
            points: (batch, M, 3), metres, in the same order.
            boxes: (batch, K, 7): each state's current box. No gradient flows into it.
            mask: (batch, M) booleans, false for the padding after a cloud's last point. Padding
                may hold anything, and is zero in the new scene.
        """
        scene, points = fill_padding(scene, mask), fill_padding(points, mask)
        position = self.box_embedding(boxes[..., :6].detach())
        if self.state_attention is not None:
            states = self.state_attention(states, position)

        project, norm, activate = self.scene_in
        features = activate(norm(project(scene), mask))
        placed = self.scene_norm(features) + self.point_embedding(points, mask)
        scene_update, state_update = self.ibs(placed, states + position, points, boxes, mask)

        if self.scene_ffn is not None:
            scene = self.scene_ffn(features + self.drop_path(scene_update), mask)
        return fill_padding(scene, mask), self.state_ffn(states + self.drop_path(state_update))
