"""Every centre against every point."""

import torch
from torch import Tensor

from pcbackbones.ops.sampling.reference import squared_norm


def query(centers: Tensor, points: Tensor, squared_radius: float, count: int) -> Tensor:
    near = squared_norm(centers[:, :, None] - points[:, None]) < squared_radius
    hits_so_far = near.cumsum(-1)
    ranks = torch.arange(1, count + 1, device=points.device).repeat(*near.shape[:2], 1)
    found = torch.searchsorted(hits_so_far, ranks)
    return torch.where(found < points.shape[1], found, found[..., :1] % points.shape[1])
