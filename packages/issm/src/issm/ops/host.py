"""What the CPU kernels' launchers share: padded arrays and threads."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from issm.ops.simd import LANES, Floats
from issm.ops.threads import for_each


def whole_rows(size: int) -> int:
    """Round up to a multiple of the vector width."""
    return -(-size // LANES) * LANES


def padded(tensor: Tensor, *axes: int) -> Floats:
    """Contiguous float32, with zeros that fill `axes` up to whole vectors. It may be a view."""
    shape = list(tensor.shape)
    for axis in axes:
        shape[axis] = whole_rows(shape[axis])
    if shape == list(tensor.shape):
        return tensor.detach().contiguous().float().numpy()
    larger = tensor.new_zeros(shape, dtype=torch.float32)
    larger[tuple(map(slice, tensor.shape))] = tensor.detach()
    return larger.numpy()


def empty(*shape: int) -> Floats:
    """Aligned to whole vectors. NumPy asks for huge pages, which fault in faster than torch's."""
    size = math.prod(shape)
    memory = np.empty(size + LANES, np.float32)
    skip = -memory.__array_interface__["data"][0] // memory.itemsize % LANES
    return memory[skip : skip + size].reshape(shape)


def zeros(*shape: int) -> Floats:
    array = empty(*shape)
    array.fill(0)
    return array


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


def run(work: Callable[..., None], scenes: int, units: int) -> None:
    """Call `work(part, scene, first unit, end unit)` for every part of every scene, in threads."""
    parts = parts_per_scene(scenes, units)
    spans = list(pairwise(units * part // parts for part in range(parts + 1)))
    jobs = [(part, scene, *span) for scene in range(scenes) for part, span in enumerate(spans)]
    for_each(lambda job: work(*job), jobs)
