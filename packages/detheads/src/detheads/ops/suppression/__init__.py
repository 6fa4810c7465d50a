"""The greedy pass of non-maximum suppression."""

import torch
from torch import Tensor
from torch.library import register_fake

from detheads.ops import dispatch
from detheads.ops.suppression import reference


def suppress(
    hulls: Tensor, labels: Tensor, valid: Tensor, threshold: float, by_union: bool
) -> Tensor:
    """Go through axis-aligned boxes in order. Each that is kept drops the later ones it overlaps.

    Args:
        hulls: (batch, K, 6): centre and size.
        labels: (batch, K). Only boxes with the same label meet.
        valid: (batch, K) booleans.
        by_union: whether the threshold is a share of the union, or of the later box.

    Returns:
        (batch, K) booleans.
    """
    kernel = dispatch.kernel_for(hulls)
    if kernel == "reference":
        return reference.suppress(hulls, labels, valid, threshold, by_union)
    hulls = hulls.detach().to(dispatch.precision_for(hulls))
    return _suppress(hulls, labels.long(), valid, threshold, by_union, kernel)


@dispatch.operator("suppress")
def _suppress(
    hulls: Tensor, labels: Tensor, valid: Tensor, threshold: float, by_union: bool, kernel: str
) -> Tensor:
    keep = valid.clone(memory_format=torch.contiguous_format)
    given = hulls.mT.contiguous(), labels.contiguous(), keep, hulls.new_full((1,), threshold)
    dispatch.load("suppression", kernel).suppress(*given, by_union)
    return keep


register_fake(_suppress, lambda hulls, labels, valid, *_: valid.new_empty(valid.shape))
