"""Activation checkpointing, which changes no result."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from detheads.heads.base import BoxMLPs
from detheads.transformer import TransformerLayer
from issm import ISSMDecoderLayer
from pcbackbones.detr import EncoderLayer
from pcbackbones.pointnet import SetAbstraction
from pcbackbones.sparse.layers import ResidualBlock, UpBlock

_BLOCKS = (
    ResidualBlock,
    UpBlock,
    SetAbstraction,
    EncoderLayer,
    ISSMDecoderLayer,
    TransformerLayer,
    BoxMLPs,
)


@contextmanager
def recomputing(network: nn.Module, enabled: bool) -> Iterator[None]:
    """Have each large block keep only its input, and run again in the backward pass."""
    blocks = [module for module in network.modules() if enabled and isinstance(module, _BLOCKS)]
    for block in blocks:
        contexts = partial(lambda block: (nullcontext(), _statistics_kept(block)), block)
        vars(block)["forward"] = partial(
            checkpoint, block.forward, use_reentrant=False, context_fn=contexts
        )
    try:
        yield
    finally:
        for block in blocks:
            del vars(block)["forward"]


@contextmanager
def _statistics_kept(block: nn.Module) -> Iterator[None]:
    """The second run must not count the batch again."""
    norms: list[Any] = [module for module in block.modules() if isinstance(module, _BatchNorm)]
    before = [(norm.momentum, norm.num_batches_tracked) for norm in norms]
    for norm in norms:
        norm.momentum, norm.num_batches_tracked = 0.0, None
    try:
        yield
    finally:
        for norm, state in zip(norms, before, strict=True):
            norm.momentum, norm.num_batches_tracked = state
