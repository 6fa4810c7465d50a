"""The greedy pass in Triton: a program to a scene, which settles a block of boxes at a time."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 1024


@triton.jit
def _overlaps(
    scene: tl.tensor, i: tl.tensor, j: tl.tensor, K: tl.tensor, BY_UNION: tl.constexpr
) -> tl.tensor:
    """Whether box i would drop each of the boxes j."""
    hulls_ptr, labels_ptr, threshold = scene
    shared, volume, whole = 1.0, 1.0, 1.0
    for axis in tl.static_range(3):
        offset = tl.load(hulls_ptr + axis * K + i) - tl.load(hulls_ptr + axis * K + j)
        side, sides = (
            tl.load(hulls_ptr + (3 + axis) * K + i),
            tl.load(hulls_ptr + (3 + axis) * K + j),
        )
        own, other = side * 0.5, sides * 0.5
        length = tl.minimum(offset + own, other) + tl.minimum(own - offset, other)
        shared, volume, whole = shared * tl.maximum(length, 0.0), volume * side, whole * sides
    if BY_UNION:
        whole = whole + volume - shared
    return (shared > threshold * whole) & (tl.load(labels_ptr + i) == tl.load(labels_ptr + j))


@triton.jit(do_not_specialize=["K"])
def suppress_kernel(
    hulls_ptr: tl.tensor,
    labels_ptr: tl.tensor,
    keep_ptr: tl.tensor,
    threshold_ptr: tl.tensor,
    K: tl.tensor,
    BY_UNION: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    first = tl.program_id(0).to(tl.int64) * K
    scene = hulls_ptr + 6 * first, labels_ptr + first, tl.load(threshold_ptr)
    keep_ptr += first
    start = 0
    while start < K:
        j = start + tl.arange(0, BLOCK)
        alive, own = tl.load(keep_ptr + j, j < K, other=0) != 0, tl.minimum(j, K - 1)
        settled = 0
        while settled < start:
            if tl.load(keep_ptr + settled) != 0:
                alive &= ~_overlaps(scene, settled, own, K, BY_UNION)
            settled += 1
        i = tl.min(tl.where(alive, j, K))
        while i < K:
            alive &= ~(_overlaps(scene, i, own, K, BY_UNION) & (j > i))
            i = tl.min(tl.where(alive & (j > i), j, K))
        tl.store(keep_ptr + j, alive, j < K)
        tl.debug_barrier()  # other threads read this for the next block
        start += BLOCK


def suppress(
    hulls: Tensor, labels: Tensor, keep: Tensor, threshold: Tensor, by_union: bool
) -> None:
    tensors = hulls, labels, keep.view(torch.uint8), threshold
    with torch.cuda.device_of(hulls):  # unfused, so that it rounds as a CPU does
        suppress_kernel[len(keep),](
            *tensors, keep.shape[1], by_union, BLOCK, num_warps=8, enable_fp_fusion=False
        )
