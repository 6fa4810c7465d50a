"""The scans that IBS can run, with their parameters."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from issm.blocks import fill_padding
from issm.mamba import mamba2_scan
from issm.ops.lookup.reference import CELLS
from issm.ops.spatial_scan import spatial_scan
from issm.settings import LayerSettings

CORRELATION_CHANNELS = 16
_NO_STEP = -1e4
"""Its softplus is 0, and a step of that size leaves every state as it is."""


class Geometry(NamedTuple):
    points: Tensor
    """(batch, M, 3)."""
    boxes: Tensor
    """(batch, K, 7)."""
    table: Tensor | None
    """(10, 10, 10, 16), from which the spatial correlation is read."""
    mask: Tensor | None = None
    """(batch, M), false for padding."""

    def flipped(self) -> "Geometry":
        """With the points from last to first."""
        mask = None if self.mask is None else self.mask.flip(1)
        return Geometry(self.points.flip(1), self.boxes, self.table, mask)


def initial_dt_bias(count: int, low: float = 1e-4, high: float = 0.1) -> Tensor:
    """Biases whose softplus is log-uniform."""
    dt = torch.empty(count).uniform_(math.log(low), math.log(high)).exp()
    return dt.expm1().log()


class Scanner(nn.Module):
    """What all scans share. Its own parameters, not its children's, take no weight decay."""

    bc_width: int
    """Channels of the input that follow x, and set B and C."""

    def __init__(self, heads: int, updates_scene: bool) -> None:
        super().__init__()
        self.heads = heads
        self.A_log = nn.Parameter(torch.empty(heads).uniform_(1, 16).log())
        self.dt_bias = nn.Parameter(initial_dt_bias(heads))
        self.skip = nn.Parameter(torch.ones(heads)) if updates_scene else None

    def forward(
        self, inputs: list[Tensor], tau: Tensor, h0: Tensor, geometry: Geometry
    ) -> tuple[Tensor | None, Tensor]:
        """Scan the first input forwards and any second one backwards, and average the results.

        Args:
            inputs: each (batch, M, width + bc_width).
            tau: (batch, M, H), the features' share of the step size.
            h0: (batch, H, P, K).

        Returns:
            y (batch, M, width) if the scene is updated, and the final state.
        """
        x = torch.stack([u[..., : -self.bc_width] for u in inputs]).unflatten(-1, (self.heads, -1))
        bc = torch.stack([u[..., -self.bc_width :] for u in inputs])
        y, h = self.run(x, bc, tau, h0, geometry)
        if y is None or self.skip is None:
            return None, h
        return torch.addcmul(y, x.sum(0), self.skip[:, None] / len(x)).flatten(-2), h

    def run(
        self, x: Tensor, bc: Tensor, tau: Tensor, h0: Tensor, geometry: Geometry
    ) -> tuple[Tensor | None, Tensor]:
        raise NotImplementedError


class SpatialScanner(Scanner):
    """The interactive scan: how a point changes a state depends on where it lies from the box."""

    bc_width = 2

    def __init__(self, heads: int, settings: LayerSettings, updates_scene: bool) -> None:
        super().__init__(heads, updates_scene)
        gates = settings.gates
        self.uses_features = "features" in gates
        self.log_alpha = nn.Parameter(torch.tensor(15.0).log()) if "delay" in gates else None
        if "correlation" in gates:
            self.bc_proj = nn.Linear(CORRELATION_CHANNELS, 2, bias=False)
            self.dt_proj = nn.Linear(CORRELATION_CHANNELS, heads, bias=False)

    def run(
        self, x: Tensor, bc: Tensor, tau: Tensor, h0: Tensor, geometry: Geometry
    ) -> tuple[Tensor | None, Tensor]:
        points, boxes, table, mask = geometry
        if table is None:
            table = points.new_zeros(CELLS, CELLS, CELLS, 2 + self.heads)
        else:
            # Linear maps commute with interpolation, so the correlation itself is never formed.
            with torch.autocast(table.device.type, enabled=False):
                table = torch.cat([self.bc_proj(table), self.dt_proj(table)], -1)
        if not self.uses_features:
            bc, tau = torch.zeros_like(bc), torch.zeros_like(tau)
        alpha = points.new_zeros(()) if self.log_alpha is None else self.log_alpha.exp()
        tau = fill_padding(tau + self.dt_bias, mask, _NO_STEP)
        given = x, bc, tau, -self.A_log.exp(), h0, table, alpha, points, boxes
        return spatial_scan(*given, states_only=self.skip is None)


class Mamba2Scanner(Scanner):
    """Mamba-2 with the queries as its initial state: the features set B and C for each of them."""

    def __init__(self, heads: int, states: int, updates_scene: bool) -> None:
        super().__init__(heads, updates_scene)
        self.bc_width = 2 * states

    def run(
        self, x: Tensor, bc: Tensor, tau: Tensor, h0: Tensor, geometry: Geometry
    ) -> tuple[Tensor | None, Tensor]:
        dt, A = fill_padding(F.softplus(tau + self.dt_bias), geometry.mask), -self.A_log.exp()
        B, C = bc.chunk(2, -1)
        y, h = mamba2_scan(x[0], dt, A, B[0], C[0], h0)
        if len(x) == 1:
            return y, h
        y_back, h_back = mamba2_scan(x[1].flip(1), dt.flip(1), A, B[1].flip(1), C[1].flip(1), h0)
        return (y + y_back.flip(1)) / 2, (h + h_back) / 2
