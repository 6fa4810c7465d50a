"""Gather, multiply and scatter, offset by offset."""

from torch import Tensor


def convolve(features: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    out = features.new_zeros(sources.shape[1], weight.shape[2])
    for matrix, source in zip(weight, sources, strict=True):
        rows = (source >= 0).nonzero()[:, 0]
        out = out.index_add(0, rows, (features[source[rows]] @ matrix).to(out.dtype))
    return out
