"""What a detector finds: in the model's frame for scoring, and in the scan's own for people."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from detdata import Placement
from detheads import Proposals


class ScenePredictions(NamedTuple):
    """What is found in one scene, after post-processing: on the CPU, in the model's frame."""

    result: Proposals
    stages: list[Proposals]
    """Each stage by itself, if that was asked for."""
    candidates: Tensor
    """(K, 3): the points that the queries started from."""

    @staticmethod
    def join(parts: Iterable["ScenePredictions"]) -> "ScenePredictions":
        """Of parts of a scene that share no object."""
        results, stages, candidates = zip(*parts, strict=True)
        by_stage = list(map(Proposals.join, zip(*stages, strict=True)))
        return ScenePredictions(Proposals.join(results), by_stage, torch.cat(candidates))

    def restored(self, placement: Placement) -> "ScenePredictions":
        """In the frame that the scene had before the placement."""
        result, *stages = (
            part._replace(boxes=torch.from_numpy(placement.restore(part.boxes.numpy())).float())
            for part in (self.result, *self.stages)
        )
        return ScenePredictions(
            result, stages, torch.from_numpy(placement.move_back(self.candidates.numpy())).float()
        )


class Found(NamedTuple):
    """Objects, best first, in the scan's own frame and units."""

    boxes: NDArray[np.floating]
    """(n, 7): centre, size, and the yaw about the up axis."""
    labels: list[str]
    scores: NDArray[np.float32]
