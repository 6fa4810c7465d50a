"""spconv's convolution on our maps. Its own layers would make other voxels when they stride."""

import torch
from spconv.core import ConvAlgo
from spconv.pytorch.functional import indice_conv
from torch import Tensor
from torch.nn.functional import pad


def convolve(features: Tensor, weight: Tensor, sources: Tensor) -> Tensor:
    present = sources >= 0
    writes = present.argsort(dim=1, descending=True, stable=True)
    pairs = torch.stack([sources.gather(1, writes), writes.int()])
    pairs = pad(pairs, (0, max(0, len(features) - pairs.shape[2])), value=-1)
    filters = weight.permute(2, 0, 1).contiguous()
    counts, rows = present.sum(1).int(), sources.shape[1]
    return indice_conv(features.contiguous(), filters, pairs, counts, rows, ConvAlgo.Native)
