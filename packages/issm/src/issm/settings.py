"""Settings of the layer and the decoder. The defaults are the published model. Needs no torch."""

from dataclasses import dataclass
from typing import Literal

AxisOrder = Literal["zyx", "zxy", "xzy", "xyz", "yxz", "yzx"]


@dataclass(frozen=True, kw_only=True)
class LayerSettings:
    """The settings of `ISSMDecoderLayer`, which reach each of the paper's ablations of it."""

    state_hidden: int = 2048
    """Hidden width of the states' feed-forward network. The scene's is as wide as the layer."""
    dropout: float = 0.1
    """On attention weights and in the feed-forward networks."""
    drop_path: float = 0.1
    """The chance that a scene skips a residual branch in training."""
    state_attention: bool = True
    """Whether the states attend to each other."""
    scan: Literal["issm", "mamba2"] = "issm"
    """issm gives each state its own step. mamba2 has one for all, and knows no geometry."""
    gates: tuple[Literal["features", "correlation", "delay"], ...] = (
        "features",
        "correlation",
        "delay",
    )
    """What sets the issm scan's dt, B and C."""
    directions: Literal["chained", "independent", "channel_flip", "forward"] = "chained"
    """chained is the released code, and independent the paper. channel_flip reverses the second
    scan's channels. forward has no second scan."""
    scan_conv: int = 7
    """Size of the depthwise convolutions before the scan; 0 for none."""
    ffn_conv: int = 7
    """Size of the one in the scene's feed-forward network; 0 for none."""
    gated: tuple[Literal["scene", "states"], ...] = ("scene", "states")
    """Which feed-forward networks have a gate."""

    def __post_init__(self) -> None:
        if self.state_hidden < 1 or min(self.scan_conv, self.ffn_conv) < 0:
            raise ValueError("state_hidden must be positive, and scan_conv and ffn_conv at least 0")
        if not (0 <= self.dropout < 1 and 0 <= self.drop_path < 1):
            raise ValueError("dropout and drop_path must be at least 0 and under 1")
        if not {"features", "correlation"} & set(self.gates):
            raise ValueError("gates needs features or correlation, or B and C are always zero")


@dataclass(frozen=True, kw_only=True)
class DecoderSettings:
    """The settings of `ISSMDecoder`."""

    kind: Literal["dest"] = "dest"
    layers: int = 6
    heads: int = 8
    orders: tuple[AxisOrder, ...] = ("zyx", "zxy", "xzy", "xyz", "yxz", "yzx")
    """The layers take these Hilbert orders in turn. With none, the points stay as they come."""
    cell: float = 0.02
    """Side of a cell of the Hilbert curve, in metres."""
    update_scene: bool = True
    """Whether layers refine the scene's features as well as the states."""
    layer: LayerSettings = LayerSettings()

    def __post_init__(self) -> None:
        if min(self.layers, self.heads, self.cell) <= 0:
            raise ValueError("layers, heads and cell must be positive")
