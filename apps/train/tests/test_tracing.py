"""torch.compile and torch.export, of whole networks."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from dest3d.model.network import Network
from detheads import Task
from pcbackbones import SparseResNet, count_voxels


def compiled(network, _):
    return torch.compile(network, fullgraph=True, backend="eager")


def exported(network, arguments):
    return torch.export.export(network, arguments).module()


@pytest.mark.parametrize(
    ("name", "trace"), [("3detr_m", compiled), ("dest_tiny", exported), ("votenet", exported)]
)
@torch.no_grad()
def test_a_traced_network_gives_the_same_output(toy, name, trace):
    settings = toy(name)
    network = Network(settings, Task([[1.0, 1.0, 1.0]] * 3, rotated=True)).eval()
    cloud = 3 * torch.rand(1000, 3 + settings.inputs.features)
    arguments = ([cloud],)
    if isinstance(network.backbone, SparseResNet):
        arguments += ([count_voxels(cloud, network.backbone.settings)],)
    outputs = (run(*arguments) for run in (trace(network, arguments), network))
    torch.testing.assert_close(*map(tree_leaves, outputs))
