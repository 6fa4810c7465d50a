"""Settings of VoteNet's head. Needs no torch."""

from dataclasses import dataclass
from typing import Literal

from detheads.settings import HeadSettings, _require_positive


@dataclass(frozen=True, kw_only=True)
class VoteSettings(HeadSettings):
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
    positive_distance: float = 0.3
    """Metres. A cluster this close to a true centre learns that box."""
    negative_distance: float = 0.6
    """Metres. A cluster farther from every true centre is background. Those between are ignored."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "radius", "neighbors", "positive_distance")
        if not self.negative_distance >= self.positive_distance:
            raise ValueError("negative_distance must be at least positive_distance")
