"""Settings of the backbones. The defaults are the published models. Needs no torch."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class SparseResNetSettings:
    """The settings of `SparseResNet`."""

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
    shortcut: bool = False
    """Add a projection of the input features' local mean to the output. V-DETR does not."""

    def __post_init__(self) -> None:
        if not self.widths or len(self.widths) != len(self.blocks):
            raise ValueError("widths and blocks need one entry for each stage")
        if min(self.voxel, self.width, self.points, *self.widths, *self.blocks) <= 0:
            raise ValueError("voxel, widths, blocks, width and points must be positive")


@dataclass(frozen=True, kw_only=True)
class LevelSettings:
    """PointNet++'s four levels."""

    points: tuple[int, int, int, int] = (2048, 1024, 512, 256)
    radii: tuple[float, float, float, float] = (0.2, 0.4, 0.8, 1.2)
    """Metres."""
    neighbors: tuple[int, int, int, int] = (64, 32, 16, 16)

    def __post_init__(self) -> None:
        if min(*self.points, *self.radii, *self.neighbors) <= 0:
            raise ValueError("points, radii and neighbors must be positive")


@dataclass(frozen=True, kw_only=True)
class PointNetSettings:
    """The settings of `PointNet`."""

    kind: Literal["pointnet"] = "pointnet"
    multiplier: float = 1.0
    """Scales the hidden widths."""
    width: int = 288
    """Channels of the output."""
    levels: LevelSettings = LevelSettings()

    def __post_init__(self) -> None:
        if self.multiplier < 1 / 64 or self.width < 1:
            raise ValueError("multiplier must be at least 1/64, and width positive")

    @property
    def points(self) -> int:
        return self.levels.points[1]


@dataclass(frozen=True, kw_only=True)
class DETREncoderSettings:
    """The settings of `DETREncoder`."""

    kind: Literal["3detr"] = "3detr"
    masked: bool = True
    """3DETR-m: points attend only to those nearby, and are halved after the first layer."""
    fusion: Literal["none", "add", "concat", "replace"] = "none"
    """How a PointNet++ joins in: added or concatenated to the output, or as the pre-encoder."""
    detach: bool = False
    """Give the encoder no gradient in add and concat, as the fusion authors' code suggests."""
    width: int = 256
    heads: int = 4
    dropout: float = 0.1
    reaches: tuple[float, ...] = (0.16, 0.64, 1.44)
    """One layer for each. If masked, the metres within which its points attend."""
    levels: LevelSettings = LevelSettings()

    def __post_init__(self) -> None:
        if self.fusion in ("add", "concat") and not self.masked:
            raise ValueError(f"fusion by {self.fusion} needs the masked encoder's points")
        if self.width < 4 or self.heads < 1 or self.width % self.heads:
            raise ValueError("width must be at least 4, and a multiple of heads")
        if not self.reaches or min(self.reaches) <= 0:
            raise ValueError("reaches needs a positive distance for each layer")

    @property
    def points(self) -> int:
        return self.levels.points[1 if self.masked else 0]
