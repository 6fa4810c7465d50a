"""What the CPU kernels' launchers share: padded arrays and threads."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor

from issm.ops.simd import LANES, Floats
from issm.ops.threads import for_each


def whole_rows(size: int) -> int:
    """Round up to a multiple of the vector width."""
    return -(-size // LANES) * LANES


def padded(tensor: Tensor, *axes: int) -> Floats:
    """A contiguous array, with zeros that fill `axes` up to whole vectors. It may be a view."""
    shape = list(tensor.shape)
    for axis in axes:
        shape[axis] = whole_rows(shape[axis])
    if shape == list(tensor.shape):
        return tensor.detach().contiguous().numpy()
    larger = tensor.new_zeros(shape)
    larger[tuple(map(slice, tensor.shape))] = tensor.detach()
    return larger.numpy()


def empty(*shape: int) -> Floats:
    """torch aligns its memory to whole vectors, which NumPy does not."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


def zeros(*shape: int) -> Floats:
    return torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()


def trimmed(array: Floats, like: Tensor) -> Tensor:
    """Undo `padded`."""
    return torch.from_numpy(array)[tuple(map(slice, like.shape))].contiguous()


def summed(parts: Floats) -> Floats:
    """Add up what each part of a split job gathered by itself, along the first axis."""
    return parts[0] if len(parts) == 1 else torch.from_numpy(parts).sum(0).numpy()


def parts_per_scene(scenes: int, units: int) -> int:
    """Into how many parts to cut each scene's `units` of work so that no thread is idle."""
    threads = torch.get_num_threads()
    return max(1, min(units, threads // math.gcd(threads, scenes)))


def run(work: Callable[[int, int, int, int], None], scenes: int, parts: int, units: int) -> None:
    """Call `work(part, scene, first unit, end unit)` for every part of every scene, in threads."""
    spans = list(pairwise(units * part // parts for part in range(parts + 1)))
    jobs = [(part, scene, *span) for scene in range(scenes) for part, span in enumerate(spans)]
    for_each(lambda job: work(*job), jobs)
