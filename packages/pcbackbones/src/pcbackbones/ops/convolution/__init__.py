"""Convolution over a list of neighbours."""

from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.library import register_autograd, register_fake

from pcbackbones import backends
from pcbackbones.ops import dispatch
from pcbackbones.ops.convolution import reference


@dataclass(frozen=True)
class KernelMap:
    """Which input row each output row reads at each offset of a kernel."""

    sources: Tensor
    """(offsets, output rows) int32, or -1 for an absent voxel. No row repeats in an offset."""
    input_rows: int
    check: InitVar[bool] = True
    """The kernels trust a map. Checking it makes a GPU wait, so `Voxels` vouches for its own."""

    def __post_init__(self, check: bool) -> None:
        if self.sources.ndim != 2 or self.sources.dtype != torch.int32:
            raise ValueError("sources must be int32, of shape (offsets, output rows)")
        if check and ((self.sources < -1) | (self.sources >= self.input_rows)).any():
            raise ValueError(f"sources must be -1 or a row under input_rows, {self.input_rows}")

    @cached_property
    def targets(self) -> Tensor:
        """(offsets, input rows): the same map, backwards."""
        offsets, rows = self.sources.shape
        targets = self.sources.new_full((offsets, self.input_rows + 1), -1)
        readers = torch.arange(rows, dtype=torch.int32, device=targets.device).expand(offsets, -1)
        return targets.scatter_(1, self.sources.long() + 1, readers)[:, 1:].contiguous()


def sparse_conv(features: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """`out[o] = sum over k of features[sources[k, o]] @ weight[k]`, where absent rows are zero.

    Under autocast a GPU multiplies in that precision. The CPU kernel always works in float32.

    Args:
        features: (input rows, in).
        weight: (offsets, in, out).

    Returns:
        (output rows, out).
    """
    expected = len(kernel_map.sources), kernel_map.input_rows, weight.shape[1]
    if weight.ndim != 3 or (len(weight), *features.shape) != expected:
        raise ValueError(
            f"features {tuple(features.shape)} and weight {tuple(weight.shape)} do not fit a map "
            f"of {expected[0]} offsets from {expected[1]} rows"
        )
    if len({features.device, weight.device, kernel_map.sources.device}) > 1:
        raise ValueError("the features, the weight and the map must be on one device")
    kernel, sources = dispatch.kernel_for(features), kernel_map.sources
    if theirs := backends.active("spconv"):
        return theirs.convolve(features, weight, sources)
    if kernel == "reference":
        return reference.convolve(features, weight, sources)
    dtype = torch.float32
    if features.is_cuda and torch.is_autocast_enabled("cuda"):
        dtype = torch.get_autocast_dtype("cuda")
    targets = kernel_map.targets if features.requires_grad and torch.is_grad_enabled() else None
    return _convolve(features.to(dtype), weight.to(dtype), sources, targets, kernel)


@dispatch.operator("sparse_conv")
def _convolve(
    features: Tensor, weight: Tensor, sources: Tensor, targets: Tensor | None, kernel: str
) -> Tensor:
    module = dispatch.load("convolution", kernel)
    return module.convolve(features.contiguous(), weight, sources.contiguous())


@dispatch.operator("sparse_conv_weight_grad")
def _weight_grad(features: Tensor, grad: Tensor, sources: Tensor, kernel: str) -> Tensor:
    module = dispatch.load("convolution", kernel)
    return module.weight_grad(features.contiguous(), grad.contiguous(), sources.contiguous())


@register_fake(_convolve)
def _(features: Tensor, weight: Tensor, sources: Tensor, *_: Any) -> Tensor:
    return features.new_empty(sources.shape[1], weight.shape[2])


@register_fake(_weight_grad)
def _(features: Tensor, grad: Tensor, sources: Tensor, kernel: str) -> Tensor:
    return features.new_empty(sources.shape[0], features.shape[1], grad.shape[1])


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    *tensors, ctx.kernel = inputs
    ctx.save_for_backward(*tensors)


def _gradients(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    features, weight, sources, targets = ctx.saved_tensors
    wants_features, wants_weight = ctx.needs_input_grad[:2]
    dfeatures = _convolve(grad, weight.mT, targets, sources, ctx.kernel) if wants_features else None
    dweight = _weight_grad(features, grad, sources, ctx.kernel) if wants_weight else None
    return dfeatures, dweight, None, None, None


register_autograd(_convolve, _gradients, setup_context=_save)
