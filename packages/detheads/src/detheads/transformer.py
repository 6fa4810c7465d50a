"""The transformer decoders of GroupFree, 3DETR and V-DETR, as one family."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from detheads.blocks import feed_forward, take_rows, xavier_matrices
from detheads.positions import FourierPositions, LearntPositions
from detheads.settings import TransformerSettings


class DecoderOutput(NamedTuple):
    states: list[Tensor]
    """(batch, K, width) after each layer."""
    scenes: list[Tensor]
    """(batch, M, width) after each layer that updates the scene."""


class NoDecoder(nn.Module):
    """A decoder without layers, for a head that finds boxes by itself."""

    def forward(self, *_: Any) -> DecoderOutput:
        return DecoderOutput([], [])


class Attention(nn.MultiheadAttention):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__(width, heads, dropout, batch_first=True)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, *_: Tensor) -> Tensor:
        return self(query, key, value, need_weights=False)[0]


class VertexAttention(nn.Module):
    """V-DETR's cross-attention. The heads share keys and values, and geometry biases the logits.

    `bias` turns (batch, M, 3) points and (batch, K, 7) boxes into (batch, heads, K, M).
    """

    def __init__(self, width: int, heads: int, dropout: float, bias: nn.Module | None) -> None:
        super().__init__()
        self.heads, self.bias, self.dropout = heads, bias, nn.Dropout(dropout)
        self.query, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = nn.Linear(width, width // heads), nn.Linear(width, width // heads)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, points: Tensor, boxes: Tensor
    ) -> Tensor:
        # With keys and values shared, the heads are simply more queries.
        queries = self.query(query).unflatten(-1, (self.heads, -1)).transpose(1, 2).flatten(1, 2)
        bias = None
        if self.bias is not None:
            bias = self.bias(points, boxes).flatten(1, 2)[:, None].to(queries.dtype)
        attended = F.scaled_dot_product_attention(
            queries[:, None],
            self.key(key)[:, None],
            self.value(value)[:, None],
            bias,
            self.dropout.p if self.training else 0.0,
        )
        by_query = attended[:, 0].unflatten(1, (self.heads, -1)).transpose(1, 2)
        return self.dropout(self.out(by_query.flatten(2)))


class TransformerLayer(nn.Module):
    """Self-attention, cross-attention and a feed-forward network, each a residual branch.

    GroupFree normalises after a branch, and lets values carry positions. The others normalise
    before it, and give positions to queries and keys alone.
    """

    def __init__(
        self, width: int, settings: TransformerSettings, cross: Attention | VertexAttention
    ) -> None:
        super().__init__()
        self.like_groupfree = settings.style == "groupfree"
        self.self_attention = Attention(width, settings.heads, settings.dropout)
        self.cross_attention = cross
        self.ffn = feed_forward(width, settings.hidden, settings.dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(settings.dropout)
        xavier_matrices(self)

    def forward(
        self,
        scene: Tensor,
        states: Tensor,
        points: Tensor,
        boxes: Tensor,
        positions: tuple[Tensor, Tensor | None],
    ) -> Tensor:
        of_states, of_scene = positions

        def among_queries(x: Tensor) -> Tensor:
            placed = x + of_states
            return self.self_attention.attend(placed, placed, placed if self.like_groupfree else x)

        def to_scene(x: Tensor) -> Tensor:
            key = scene if of_scene is None else scene + of_scene
            value = key if self.like_groupfree else scene
            return self.cross_attention.attend(x + of_states, key, value, points, boxes)

        branches: list[Callable[[Tensor], Tensor]] = [among_queries, to_scene, self.ffn]
        for branch, norm in zip(branches, self.norms, strict=True):
            if self.like_groupfree:
                states = norm(states + self.dropout(branch(states)))
            else:
                states = states + self.dropout(branch(norm(states)))
        return states


class TransformerDecoder(nn.Module):
    """A stack of `TransformerLayer`.

    Args:
        make_bias: for the vdetr style: makes a layer's `VertexAttention` bias, given the heads.
            V-DETR's is `issm.VertexBias`. Without it the attention has no bias.
        order_points: for the vdetr style: from (batch, M, 3) points to the (batch, M) order in
            which the bias is quickest, such as `issm.VertexBias.order`. It changes only rounding.
        make_updater: makes the module `(scene, points) -> scene` that follows a layer, given the
            layer's index. Without it the scene features never change.
    """

    run_block: Callable[..., Any] = operator.call
    """Calls each large block. A trainer may put a checkpointing function in its place."""

    def __init__(
        self,
        width: int,
        settings: TransformerSettings = TransformerSettings(),
        *,
        make_bias: Callable[[int], nn.Module] | None = None,
        order_points: Callable[[Tensor], Tensor] | None = None,
        make_updater: Callable[[int], nn.Module] | None = None,
    ) -> None:
        super().__init__()
        style, heads, depth = settings.style, settings.heads, settings.layers
        if width % heads:
            raise ValueError(f"the width, {width}, must be a multiple of the {heads} heads")

        def cross() -> Attention | VertexAttention:
            if style != "vdetr":
                return Attention(width, heads, settings.dropout)
            bias = None if make_bias is None else make_bias(heads)
            return VertexAttention(width, heads, settings.dropout, bias)

        self.layers = nn.ModuleList(
            TransformerLayer(width, settings, cross()) for _ in range(depth)
        )
        self.order_points = order_points if style == "vdetr" else None
        self.reads_boxes = style != "3detr"
        self.fourier = None if self.reads_boxes else FourierPositions(width)
        self.positions = nn.ModuleList(
            LearntPositions(width, style == "groupfree") for _ in range(depth) if self.reads_boxes
        )
        self.updaters = nn.ModuleList(map(make_updater, range(depth - 1)) if make_updater else [])
        self.scene_updates = len(self.updaters)

    def forward(
        self,
        scene: Tensor,
        states: Tensor,
        points: Tensor,
        boxes: Tensor,
        refine: Callable[[int, Tensor], Tensor] | None = None,
        bounds: Tensor | None = None,
    ) -> DecoderOutput:
        """Refine (batch, K, width) states against the (batch, M, width) scene.

        Args:
            points: (batch, M, 3).
            boxes: (batch, K, 7), the states' first boxes.
            refine: `(layer index, states) -> boxes for the next layer`, called after every layer.
                The 3detr style reads no boxes, and never calls it.
            bounds: (batch, 2, 3), the scene's lowest and highest corner. The 3detr style needs it.
        """
        output = DecoderOutput([], [])
        fixed = None if self.fourier is None else self.fourier(points, boxes, bounds)
        order = None if self.order_points is None else self.order_points(points)
        for index, layer in enumerate(self.layers):
            keys, places = (x if order is None else take_rows(x, order) for x in (scene, points))
            positions = fixed or self.positions[index](places, boxes)
            states = self.run_block(layer, keys, states, places, boxes, positions)
            output.states.append(states)
            if index < self.scene_updates:
                scene = self.updaters[index](scene, points)
                output.scenes.append(scene)
            if refine is not None and self.reads_boxes:
                boxes = refine(index, states)
        return output
