"""How long some work's multiply-adds would take at the best speed of a large matmul."""

from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

import issm.ops.spatial_scan  # noqa: F401  (these register the operators)
import pcbackbones.ops.convolution  # noqa: F401
from benchmarks.measure import Work, milliseconds
from pcbackbones.linear import linear


def _sparse(features, weight, sources, *_, out_val=None):
    return 2 * int((sources >= 0).sum()) * weight.shape[1] * weight.shape[2]


def _spatial_scan(inputs, *_, out_val=None):
    """Three matmuls a direction."""
    return 2 * 3 * inputs[0].numel() * inputs[4].shape[-1]


def _attention(query, key, *_, out_val=None, **__):
    return 2 * 2 * query.numel() * key.shape[-2]


def floor_of(work: Work) -> float:
    """Milliseconds, on the CPU."""
    formulas = {
        torch.ops.pcbackbones.sparse_conv: _sparse,
        torch.ops.issm.spatial_scan: _spatial_scan,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    }
    for formula in formulas.values():
        formula._get_raw = True  # tensors, not their shapes
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    square = torch.randn(1024, 1024)
    products = (partial(product, square, square) for product in (torch.matmul, linear))
    return counter.get_total_flops() / 2 / 1024**3 * min(milliseconds(*products))
