"""The gated feed-forward network."""

from torch import Tensor, nn
from torch.nn import functional as F

from issm.blocks import BatchNorm, DepthwiseConv, DropPath, fill_padding
from issm.linear import Linear


class GFFN(nn.Module):
    """`BN(x + Linear(GELU(a + DW(a)) * v))` with `a, v = Linear(LN(x))`, on (batch, rows, width).

    Args:
        conv: the size of the depthwise convolution DW; 0 leaves it out, for rows without an order.
        gated: false leaves out `v`.
    """

    def __init__(
        self,
        width: int,
        hidden: int,
        *,
        conv: int = 0,
        gated: bool = True,
        dropout: float = 0.1,
        drop_path: float = 0.1,
    ) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = Linear(width, hidden)
        self.gate = Linear(width, hidden) if gated else None
        self.conv = DepthwiseConv(hidden, conv) if conv else None
        self.project = Linear(hidden, width)
        self.dropout = nn.Dropout(dropout)
        self.drop_path = DropPath(drop_path)
        self.out_norm = BatchNorm(width)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """`mask` is (batch, rows), and false for padding after the last row."""
        normed = self.norm(features)
        hidden = fill_padding(self.expand(normed), mask)
        hidden = F.gelu(hidden if self.conv is None else hidden + self.conv(hidden))
        if self.gate is not None:
            hidden = hidden * self.gate(normed)
        update = self.dropout(self.project(self.dropout(hidden)))
        return self.out_norm(features + self.drop_path(update), mask)
