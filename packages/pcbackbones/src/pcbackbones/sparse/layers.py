"""Sparse layers on (rows, channels) features."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pcbackbones.ops.convolution import KernelMap, sparse_conv
from pcbackbones.sparse.voxels import Voxels


class _ELU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor) -> Tensor:
        out = features.clamp(max=0).exp_().sub_(1).clamp_(min=features)
        ctx.save_for_backward(out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward(grad, 1, 1, 1, True, *ctx.saved_tensors)


def elu(features: Tensor) -> Tensor:
    """On a CPU, torch's own goes through an `expm1` that is several times slower than `exp`."""
    return _ELU.apply(features) if features.is_cpu else F.elu(features, inplace=True)


class SparseConv(nn.Module):
    """A convolution without bias. The map that it is called with makes it strided or transposed."""

    def __init__(self, inputs: int, outputs: int, offsets: int = 27) -> None:
        super().__init__()
        deviation = math.sqrt(2 / (offsets * outputs))
        self.weight = nn.Parameter(torch.empty(offsets, inputs, outputs).normal_(0, deviation))

    def forward(self, features: Tensor, kernel_map: KernelMap) -> Tensor:
        return sparse_conv(features, self.weight, kernel_map)


class ConvNorm(nn.Module):
    def __init__(self, inputs: int, outputs: int, offsets: int = 27) -> None:
        super().__init__()
        self.conv = SparseConv(inputs, outputs, offsets)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor, kernel_map: KernelMap) -> Tensor:
        return self.norm(self.conv(features, kernel_map))


class ResidualBlock(nn.Module):
    """ResNet's basic block. With `strided`, its output is on the level above its input's."""

    def __init__(self, inputs: int, outputs: int, strided: bool) -> None:
        super().__init__()
        self.first = ConvNorm(inputs, outputs)
        self.second = ConvNorm(outputs, outputs)
        self.skip = ConvNorm(inputs, outputs, offsets=1) if strided else None

    def forward(self, features: Tensor, voxels: Voxels) -> tuple[Tensor, Voxels]:
        if self.skip is None:
            hidden = self.first(features, voxels.same_map)
        else:
            hidden = self.first(features, voxels.down_map)
            features, voxels = self.skip(features, voxels.skip_map), voxels.coarser
        return self.second(hidden.relu_(), voxels.same_map).add_(features).relu_(), voxels


class UpBlock(nn.Module):
    """Brings features from the next level down to `voxels`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.up = ConvNorm(inputs, outputs, offsets=8)
        self.smooth = ConvNorm(outputs, outputs)
        bound = 1 / math.sqrt(8 * outputs)
        nn.init.uniform_(self.up.conv.weight, -bound, bound)

    def forward(self, features: Tensor, voxels: Voxels) -> Tensor:
        hidden = elu(self.up(features, voxels.up_map))
        return elu(self.smooth(hidden, voxels.same_map))
