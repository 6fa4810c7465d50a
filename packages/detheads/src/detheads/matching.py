"""Assigning true boxes to predictions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def hungarian_match(
    costs: Sequence[Tensor], counts: Sequence[int], repeats: Sequence[Sequence[int]]
) -> list[Tensor]:
    """Find the cheapest assignments. All costs go to the host together, so a GPU waits only once.

    Args:
        costs: each (stages, batch, rows, G), for giving a true box to a row.
        counts: how many of the G boxes are real, in each scene.
        repeats: for each cost and scene, to how many rows every box goes, as far as rows last.

    Returns:
        For each cost, (stages, batch, rows): the row's true box, or -1.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and only training needs it

    # A cost that is not finite means a loss that is not finite, which is the trainer's to report.
    flat = (
        torch.cat([cost.mT.flatten() for cost in costs]).detach().nan_to_num(1e9, 1e9, -1e9).cpu()
    )
    matches = []
    for cost, part, times in zip(
        costs, flat.split([c.numel() for c in costs]), repeats, strict=True
    ):
        by_box = part.view(cost.mT.shape).numpy()
        match = np.full(cost.shape[:3], -1)
        for stage, scene in np.ndindex(*cost.shape[:2]):
            listed = np.tile(np.arange(counts[scene]), times[scene])
            boxes, rows = linear_sum_assignment(by_box[stage, scene, listed])
            match[stage, scene, rows] = listed[boxes]
        matches.append(torch.from_numpy(match).to(cost.device, non_blocking=True))
    return matches
