"""Interpolation from the three nearest points."""

import torch
from torch import Tensor
from torch.library import register_fake
from torch.nn import functional as F

from pcbackbones.ops import dispatch
from pcbackbones.ops.sampling import check_clouds
from pcbackbones.ops.three_nearest import reference


def three_interpolate(targets: Tensor, sources: Tensor, features: Tensor) -> Tensor:
    """Average the features of each target's three nearest sources, by inverse distance.

    Ties go to the lower index. Only the features get a gradient.

    Args:
        targets: (batch, M, 3).
        sources: (batch, N, 3).
        features: (batch, N, C).

    Returns:
        (batch, M, C).
    """
    check_clouds(targets=targets, sources=sources)
    if features.shape[:-1] != sources.shape[:-1]:
        raise ValueError(
            f"features must have a row for each source, not shape {(*features.shape,)}"
        )
    clouds, kernel = (
        (targets.detach().float(), sources.detach().float()),
        dispatch.kernel_for(sources),
    )
    squared, index = (
        reference.nearest(*clouds) if kernel == "reference" else _nearest(*clouds, kernel)
    )
    weights = F.normalize(1 / (squared.sqrt() + 1e-8), p=1, dim=-1).to(features.dtype)
    return (group(features, index) * weights[..., None]).sum(2)


def group(values: Tensor, index: Tensor) -> Tensor:
    """(batch, N, C) at (batch, ...) indices -> (batch, ..., C)."""
    starts = torch.arange(len(values), device=index.device) * values.shape[1]
    rows = (index.flatten(1) + starts[:, None]).flatten()
    return values.flatten(0, 1).index_select(0, rows).unflatten(0, index.shape)


@dispatch.operator("three_nearest")
def _nearest(targets: Tensor, sources: Tensor, kernel: str) -> tuple[Tensor, Tensor]:
    found = _empty(targets, sources, kernel)
    dispatch.load("three_nearest", kernel).nearest(
        targets.contiguous(), sources.mT.contiguous(), *found
    )
    return found


def _empty(targets: Tensor, sources: Tensor, kernel: str) -> tuple[Tensor, Tensor]:
    return targets.new_empty(targets.shape), targets.new_empty(targets.shape, dtype=torch.int64)


register_fake(_nearest, _empty)
