"""What every backbone returns."""

from typing import NamedTuple

from torch import Tensor


class ScenePoints(NamedTuple):
    """What every backbone returns: M points of each cloud, with their features."""

    points: Tensor
    """(batch, M, 3), metres, float32."""
    features: Tensor
    """(batch, M, the backbone's `width`)."""
    indices: Tensor | None = None
    """(batch, M): each point's row in its input cloud. None where the points are voxels."""
