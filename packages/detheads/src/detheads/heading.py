"""Yaw as a bin and a residual.

The published networks count their heading clockwise. That ends here: outside is only the yaw.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from detheads.records import Prediction


def decode_yaw(logits: Tensor, residuals: Tensor) -> Tensor:
    """Two of (..., bins) -> (..., 1) in [-pi, pi). One bin means upright boxes."""
    bins = logits.shape[-1]
    if bins == 1:
        return torch.zeros_like(logits)
    best = logits.argmax(-1, keepdim=True)
    heading = (2 * best + residuals.gather(-1, best)) * (math.pi / bins)
    return (math.pi - heading) % math.tau - math.pi


def heading_losses(stage: Prediction, yaw: Tensor, delta: float = 1.0) -> tuple[Tensor, Tensor]:
    """For each row: the cross-entropy of the bin, and the Huber loss of the true bin's residual."""
    bins = stage.heading_logits.shape[-1]
    position = (0.5 - yaw * (bins / math.tau)) % bins
    true_bin = position.long().clamp(max=bins - 1)[..., None]
    residual = stage.heading_residuals.gather(-1, true_bin)[..., 0]
    target = 2 * (position - true_bin[..., 0]) - 1
    entropy = -stage.heading_logits.log_softmax(-1).gather(-1, true_bin)[..., 0]
    return entropy, F.huber_loss(residual, target, reduction="none", delta=delta)
