"""The ISSM-based bidirectional scan: one pass that updates both the scene and the states."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from issm.blocks import DepthwiseConv, fill_padding
from issm.linear import Linear
from issm.scanners import CORRELATION_CHANNELS, Geometry, Mamba2Scanner, Scanner, SpatialScanner
from issm.settings import LayerSettings
from issm.tables import VertexTable


def _convolved(conv: nn.Module, rows: Tensor, mask: Tensor | None) -> Tensor:
    """Past a cloud's end the convolution reads zeros, as it does on that cloud alone."""
    return F.silu(conv(fill_padding(rows, mask)))


class _Directions(nn.Module):
    """How the scans get their inputs, and how their results are joined."""

    conv_count, scanner_count = 2, 1

    def __init__(self, width: int, conv: int, make_scanner: Callable[[], Scanner]) -> None:
        super().__init__()
        scanners = [make_scanner() for _ in range(self.scanner_count)]
        self.width, self.input_width = width, width + scanners[0].bc_width
        self.scanners = nn.ModuleList(scanners)
        self.convs = nn.ModuleList(
            DepthwiseConv(self.input_width, conv) if conv else nn.Identity()
            for _ in range(self.conv_count)
        )

    def inputs(self, u: Tensor, mask: Tensor | None) -> list[Tensor]:
        return [_convolved(conv, u, mask) for conv in self.convs]

    def forward(
        self, u: Tensor, tau: Tensor, h0: Tensor, geometry: Geometry
    ) -> tuple[Tensor | None, Tensor]:
        return self.scanners[0](self.inputs(u, geometry.mask), tau, h0, geometry)


class _Forward(_Directions):
    conv_count = 1


class _Chained(_Directions):
    def inputs(self, u: Tensor, mask: Tensor | None) -> list[Tensor]:
        first = _convolved(self.convs[0], u, mask)
        return [first, _convolved(self.convs[1], first, mask)]


class _ChannelFlip(_Chained):
    def inputs(self, u: Tensor, mask: Tensor | None) -> list[Tensor]:
        first, second = super().inputs(u, mask)
        return [
            first,
            torch.cat([second[..., : self.width].flip(-1), second[..., self.width :]], -1),
        ]


class _Independent(_Directions):
    scanner_count = 2

    def forward(
        self, u: Tensor, tau: Tensor, h0: Tensor, geometry: Geometry
    ) -> tuple[Tensor | None, Tensor]:
        (first, second), taus = self.inputs(u, geometry.mask), tau.chunk(2, -1)
        y, h = self.scanners[0]([first], taus[0], h0, geometry)
        y_back, h_back = self.scanners[1]([second.flip(1)], taus[1].flip(1), h0, geometry.flipped())
        return None if y is None else y + y_back.flip(1), h + h_back


_DIRECTIONS = {
    "chained": _Chained,
    "independent": _Independent,
    "channel_flip": _ChannelFlip,
    "forward": _Forward,
}


class IBS(nn.Module):
    """Takes the scene points as a state space model's input, and the queries as its state.

    The arguments are those of `ISSMDecoderLayer`.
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
        if width % heads:
            raise ValueError(f"the width, {width}, must be a multiple of the {heads} heads")

        def make_scanner() -> Scanner:
            if settings.scan == "issm":
                return SpatialScanner(heads, settings, updates_scene)
            if states is None:
                raise ValueError("the mamba2 scan needs the number of states")
            return Mamba2Scanner(heads, states, updates_scene)

        self.heads = heads
        self.directions = _DIRECTIONS[settings.directions](width, settings.scan_conv, make_scanner)
        correlated = settings.scan == "issm" and "correlation" in settings.gates
        self.table = VertexTable(CORRELATION_CHANNELS) if correlated else None
        self.widths = [width, self.directions.input_width, heads * self.directions.scanner_count]
        self.scene_in = Linear(width, sum(self.widths), bias=False)
        self.state_in = Linear(width, width, bias=False)
        self.state_out = nn.Sequential(nn.LayerNorm(width), Linear(width, width, bias=False))
        self.scene_out = None
        if updates_scene:
            norm = nn.RMSNorm(width, eps=1e-5)
            self.scene_out = nn.Sequential(norm, Linear(width, width, bias=False))

    def forward(
        self,
        scene: Tensor,
        states: Tensor,
        points: Tensor,
        boxes: Tensor,
        mask: Tensor | None = None,
    ) -> tuple[Tensor | None, Tensor]:
        """Return what to add to the scene, if it is updated, and to the states."""
        z, u, tau = self.scene_in(scene).split(self.widths, -1)
        h0 = self.state_in(states).mT.unflatten(1, (self.heads, -1))
        geometry = Geometry(points, boxes, None if self.table is None else self.table(), mask)
        y, h = self.directions(u, tau, h0, geometry)
        scene_update = None if self.scene_out is None else self.scene_out(y * F.silu(z))
        return scene_update, self.state_out(h.flatten(1, 2).mT)
