"""Linear layers at the CPU's full speed."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_LEAST_WORK, _LEAST_WIDTH = 1 << 24, 64
"""Multiply-adds and channels, below which a convolution's overhead costs more than it saves."""


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. On a CPU with AVX-512, large ones run as 1x1 convolutions.

    Those go to oneDNN, which on AMD's processors is twice as fast as the MKL behind torch's matmul.
    """
    is_large = input.numel() * len(weight) >= _LEAST_WORK and min(weight.shape) >= _LEAST_WIDTH
    if not (_HAS_AVX512 and input.is_cpu and input.dtype == torch.float32 and is_large):
        return F.linear(input, weight, bias)
    image = input.reshape(1, 1, -1, input.shape[-1]).permute(0, 3, 1, 2)
    # A dilation changes nothing here, but without it torch would leave one thread with MKL.
    out = F.conv2d(image, weight.view(*weight.shape, 1, 1), bias, dilation=2)
    return out.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)
