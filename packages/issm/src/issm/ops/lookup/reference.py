"""Every vertex of every box against every point."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

CELLS = 10
"""A table's size along each axis."""

VERTEX_SIGNS = tuple((x, y, z) for z in (-1, 1) for x, y in ((1, 1), (1, -1), (-1, -1), (-1, 1)))
"""The vertices in V-DETR's order, which its weights depend on."""


def lookup(points: Tensor, boxes: Tensor, table: Tensor) -> Tensor:
    x, y, z = (points[:, None] - boxes[:, :, None, :3]).unbind(-1)
    cos, sin = boxes[..., 6:].cos(), boxes[..., 6:].sin()
    local = torch.stack([cos * x + sin * y, cos * y - sin * x, z], -1)

    readings = []
    for vertex, signs in enumerate(VERTEX_SIGNS):
        offset = boxes.new_tensor(signs) * boxes[:, :, None, 3:6] / 2 - local
        # From -1 to 1 across the table: the index 4.5 + 5 * position, with x the last axis.
        position = offset.sign() * torch.log2(512 * offset.abs() + 1) / 12
        volume = table[vertex % len(table)].movedim(-1, 0)
        readings.append(grid_sample(volume[None], position[None], align_corners=False)[0])
    return torch.stack(readings).sum(0).transpose(0, 1)
