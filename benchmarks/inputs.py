"""What is timed on: generated rooms, and tensors like those that a detector makes of them."""

import torch
from torch import Tensor

import detdata
import pcbackbones
import pcserialize

SHAPES = {"S": (1024, 256, 8, 36, 2048), "V": (4096, 1024, 4, 64, 256)}
"""Scene points, states, heads, channels a head, and the states' hidden width."""


def room(points: int) -> detdata.Scene:
    return detdata.generate_room(7, detdata.RoomSettings(points=points))


def cloud(points: int, device: str) -> Tensor:
    return torch.from_numpy(room(points).xyz)[None].to(device)


def scan_inputs(batch: int, M: int, K: int, H: int, P: int, device: str) -> list[Tensor]:
    x, dt, A = torch.randn(batch, M, H, P), 0.1 * torch.rand(batch, M, H, K), -1 - torch.rand(H)
    inputs = x, dt, A, *torch.randn(2, batch, M, K), torch.randn(batch, H, P, K)
    return [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]


def layer_inputs(batch: int, M: int, K: int, width: int, device: str) -> list[Tensor]:
    """Scene, states, points in Hilbert order, and turned boxes with sides of 0.3 to 1.3 m."""
    whole = cloud(max(40_000, 2 * M), "cpu")
    points = whole[:, pcbackbones.farthest_point_sample(whole, M)[0]].repeat(batch, 1, 1)
    shapes = torch.cat([0.3 + torch.rand(batch, K, 3), 3 * torch.rand(batch, K, 1)], -1)
    boxes = torch.cat([points[:, :K], shapes], -1)
    features = [torch.randn(batch, rows, width).to(device).requires_grad_() for rows in (M, K)]
    return [
        *features,
        pcserialize.serialize(points, 0.02).apply(points).to(device),
        boxes.to(device),
    ]
