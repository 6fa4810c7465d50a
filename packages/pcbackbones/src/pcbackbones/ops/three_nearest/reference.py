"""Every target against every source."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from pcbackbones.ops.sampling.reference import squared_norm


def nearest(targets: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
    squared, index = squared_norm(targets[:, :, None] - sources[:, None]).sort(stable=True)
    return pad(squared, (0, 2), value=torch.inf)[..., :3], pad(index, (0, 2))[..., :3]
