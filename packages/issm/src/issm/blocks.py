"""Small modules on channels-last (batch, rows, channels) features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from issm.linear import Linear


def fill_padding(rows: Tensor, mask: Tensor | None, value: float = 0.0) -> Tensor:
    """Put `value` wherever the (batch, rows) `mask` is false."""
    return rows if mask is None else rows.where(mask[..., None], value)


class BatchNorm(nn.Module):
    """Over all rows of the batch. A wrapper, so that SyncBatchNorm can replace what is inside."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rows = nn.BatchNorm1d(width)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is not None and self.training:  # padding must stay out of the statistics
            real = features[mask]
            if torch.compiler.is_compiling():  # which cannot see that there are enough rows
                torch._check(real.shape[0] > 1)
            real = self.rows(real)
            return real.new_zeros(features.shape).index_put((mask,), real)
        return self.rows(features.flatten(0, -2)).view(features.shape)


class _CoordinateLinear(nn.Linear):
    """Takes float32 coordinates in a bf16 model too, and gives the model's type."""

    def forward(self, input: Tensor) -> Tensor:
        exact = torch.promote_types(input.dtype, self.weight.dtype)
        output = F.linear(input.to(exact), self.weight.to(exact), self.bias.to(exact))
        return output.to(self.weight.dtype)


class PositionEmbedding(nn.Sequential):
    def __init__(self, coordinates: int, width: int) -> None:
        first = _CoordinateLinear(coordinates, width)
        super().__init__(first, BatchNorm(width), nn.ReLU(), Linear(width, width))

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        first, norm, relu, last = self
        with torch.autocast(input.device.type, enabled=False):  # bf16 would blur a room by 3 cm
            hidden = first(input)
        return last(relu(norm(hidden, mask)))


class DepthwiseConv(nn.Conv1d):
    """Along the rows, centred and zero padded. An even size looks one row further back."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, width, size, groups=width)

    def forward(self, input: Tensor) -> Tensor:
        # As an image one pixel high, the features keep their layout and get the fast kernels.
        image, size = input.contiguous()[:, None].permute(0, 3, 1, 2), self.kernel_size[0]
        kernel = self.weight.squeeze(1)[:, None, None]  # its gradient gets the strides DDP expects
        out = F.conv2d(image, kernel, self.bias, 1, (0, size // 2), 1, self.groups)
        return out.permute(0, 2, 3, 1).squeeze(1)[:, : input.shape[1]]


class DropPath(nn.Module):
    """Stochastic depth: in training, zero a residual branch for some scenes of the batch."""

    def __init__(self, chance: float) -> None:
        super().__init__()
        self.chance = chance

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training or self.chance == 0:
            return branch
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1), self.chance)
