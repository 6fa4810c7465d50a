"""Settings of the backbones. The defaults are the published models. Needs no torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class SparseResNetSettings:
    kind: Literal["sparse_resnet"] = "sparse_resnet"
    voxel: float = 0.01
    """Side of an input voxel, in metres. Output voxels are four times as large."""
    widths: tuple[int, ...] = (64, 128, 256, 512)
    """Channels of each stage."""
    blocks: tuple[int, ...] = (3, 4, 6, 3)
    """Residual blocks of each stage."""
    width: int = 256
    """Channels of the output."""
    points: int = 4096
    """Scene points sampled from the output."""

    def __post_init__(self) -> None:
        if not self.widths or len(self.widths) != len(self.blocks):
            raise ValueError("widths and blocks need one entry for each stage")
        if min(self.voxel, self.width, self.points, *self.widths, *self.blocks) <= 0:
            raise ValueError("voxel, widths, blocks, width and points must be positive")
