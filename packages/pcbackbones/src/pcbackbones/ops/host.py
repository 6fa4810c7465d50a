"""What the CPU kernels share."""

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]

jit = njit(cache=True, nogil=True, error_model="numpy")


def require_finite(points: torch.Tensor) -> None:
    """A grid cell computed from anything else would index out of bounds."""
    if not np.isfinite(points.numpy()).all():
        raise ValueError("points must be finite")
