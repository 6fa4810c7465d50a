"""Settings of the heads, decoders and post-processing. Needs no torch.

The defaults are the published ScanNet models.
"""

from dataclasses import dataclass
from typing import Literal


def _require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not getattr(settings, name) > 0:
            raise ValueError(f"{name} must be positive, not {getattr(settings, name)}")


@dataclass(frozen=True, kw_only=True)
class HeadSettings:
    width: int = 256
    """Channels of the queries and scene features, in the heads and in the decoder."""
    queries: int = 256
    heading_bins: int = 12
    """Used only if boxes turn."""

    def __post_init__(self) -> None:
        _require_positive(self, "width", "queries", "heading_bins")


@dataclass(frozen=True, kw_only=True)
class VDETRSettings(HeadSettings):
    """The settings of `VDETRHead`."""

    kind: Literal["vdetr"] = "vdetr"
    queries: int = 1024
    anchors: Literal["unit", "class_mean"] = "unit"
    """The first stage's anchors: 1 m cubes, or the mean size of each point's likeliest class."""
    queries_from: Literal["table", "features"] = "table"
    """A query starts as a learnt row for its rank or, to learn sooner, as its point's features."""
    repeats: int = 5
    """Queries matched to each true box; fewer where that would take over half of the queries."""
    dropout: float = 0.3
    """In the heads."""
    ffn_dropout: float = 0.1
    """In the feed-forward network before the first stage."""
    class_weight: float = 3.0
    center_weight: float = 1.0
    size_weight: float = 0.5
    giou_weight: float = 2.0
    """This and the three above weigh both the matching cost and the loss."""
    heading_class_weight: float = 0.1
    heading_residual_weight: float = 0.5
    point_weight: float = 0.05

    def __post_init__(self) -> None:
        _require_positive(self, "width", "queries", "heading_bins", "repeats")


@dataclass(frozen=True, kw_only=True)
class GroupFreeSettings(HeadSettings):
    """The settings of `GroupFreeHead`."""

    kind: Literal["groupfree"] = "groupfree"
    width: int = 288
    sizes: Literal["by_class", "direct"] = "by_class"
    """Predict sizes relative to each class's mean, or in metres."""
    size_target: Literal["box", "extent"] = "box"
    """Learn a box's own size, or that of the axis-aligned box around it, as the released SUN RGB-D
    model did. That inflates turned boxes."""
    sampling_weight: float = 0.8
    objectness_weight: float = 0.1
    center_delta: float = 0.04
    size_delta: float = 1 / 9
    heading_delta: float = 1.0
    """This and the two above: where each smooth L1 loss turns from square to linear."""


@dataclass(frozen=True, kw_only=True)
class VoteSettings(HeadSettings):
    """The settings of `VoteHead`. The defaults are VoteNet's on ScanNet."""

    kind: Literal["votenet"] = "votenet"
    width: int = 128
    radius: float = 0.3
    """Metres. A cluster pools the votes this close to its centre."""
    neighbors: int = 16
    """The most votes that a cluster pools."""
    eval_sampling: Literal["seeds", "votes"] = "seeds"
    """What the clusters are spread evenly over in evaluation. In training it is the votes."""
    patch_context: bool = False
    """MLCVNet's block on the seeds, before they vote."""
    object_context: bool = False
    """MLCVNet's two blocks on the clusters."""
    scene_context: bool = False
    """MLCVNet's gate on the clusters, by the whole scene."""
    vote_target: Literal["instance", "box"] = "instance"
    """What a point votes for where the data has instance masks: the middle of its object's points,
    or the centre of its box. The two differ where a scan shows an object only in part."""
    positive_distance: float = 0.3
    """Metres. A cluster this close to a true centre learns that box."""
    negative_distance: float = 0.6
    """Metres. A cluster farther from every true centre is background. Those between are ignored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "radius", "neighbors", "positive_distance")
        if not self.negative_distance >= self.positive_distance:
            raise ValueError("negative_distance must be at least positive_distance")


@dataclass(frozen=True, kw_only=True)
class DETRSettings(HeadSettings):
    """The settings of `DETRHead`, which is 3DETR's."""

    kind: Literal["3detr"] = "3detr"
    memory_layers: int = 3
    """Layers between the backbone and the decoder."""
    dropout: float = 0.3
    """In the heads."""
    giou_cost: float = 2.0
    center_cost: float = 0.0
    objectness_cost: float = 0.0
    class_weight: float = 1.0
    giou_weight: float = 1.0
    background_weight: float = 0.25

    def __post_init__(self) -> None:
        _require_positive(self, "width", "queries", "heading_bins", "memory_layers")


@dataclass(frozen=True, kw_only=True)
class DenseSettings(HeadSettings):
    """The settings of `DenseHead`."""

    kind: Literal["dense"] = "dense"
    width: int = 128
    central_points: int = 6
    """Scene points of each true box that learn to become queries."""
    least_iou: float = 0.15
    """A query that overlaps a true box by this much learns that box."""
    class_weight: float = 2.0
    iou_weight: float = 2.0
    point_weight: float = 1.0
    """For the class of every scene point."""

    def __post_init__(self) -> None:
        _require_positive(self, "width", "queries", "central_points", "least_iou")


@dataclass(frozen=True, kw_only=True)
class TransformerSettings:
    """The settings of `TransformerDecoder`."""

    kind: Literal["transformer"] = "transformer"
    style: Literal["vdetr", "groupfree", "3detr"] = "vdetr"
    """Whose layer: they differ in where the norms are, and in how attention learns of positions."""
    layers: int = 8
    heads: int = 4
    hidden: int = 256
    """Width of the feed-forward networks."""
    dropout: float = 0.1
    scene_updater: Literal["none", "gffn", "attention", "mamba"] = "none"
    """What refines the scene features between layers, as in DEST's ablations."""

    def __post_init__(self) -> None:
        _require_positive(self, "layers", "heads", "hidden")


@dataclass(frozen=True, kw_only=True)
class PostprocessSettings:
    """Which of a network's boxes survive, and how they are scored."""

    stages: int = 1
    """The boxes of this many last stages are pooled before NMS."""
    min_points: int = 0
    """Boxes that hold fewer input points are dropped."""
    overlap: float = 0.25
    """The IoU above which NMS drops a box."""
    min_objectness: float = 0.0
    voting: float | None = None
    """If given, a box that NMS keeps becomes the mean of all that overlap it by this IoU."""

    def __post_init__(self) -> None:
        _require_positive(self, "stages")
