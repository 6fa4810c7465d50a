from copy import deepcopy

import torch

from dest3d.training.muon import Muon, orthogonalized


def test_singular_values_come_near_one_and_the_directions_stay():
    torch.manual_seed(0)
    for shape in [(3, 40, 90), (3, 90, 40)]:
        matrices = torch.randn(shape) * torch.linspace(0.2, 3, shape[-1])
        left, _, right = torch.linalg.svd(matrices, full_matrices=False)
        values = left.mT @ orthogonalized(matrices) @ right.mT
        torch.testing.assert_close(values, torch.eye(40).expand(3, -1, -1), atol=0.35, rtol=0)


def test_it_leaves_vectors_to_adamw_and_resumes_exactly():
    def new(kind):
        torch.manual_seed(0)
        layer = torch.nn.Linear(32, 48)
        return layer, kind(layer.parameters(), 1e-2, fused=True)

    def step(layer, optimizer, seed):
        torch.manual_seed(seed)
        for parameter in layer.parameters():
            parameter.grad = torch.randn_like(parameter)
        optimizer.step()

    muon, adamw, resumed = new(Muon), new(torch.optim.AdamW), new(Muon)
    step(*muon, 1), step(*adamw, 1)
    assert torch.equal(muon[0].bias, adamw[0].bias)
    assert not torch.allclose(muon[0].weight, adamw[0].weight, atol=1e-3)
    for target, source in zip(resumed, muon, strict=True):
        target.load_state_dict(deepcopy(source.state_dict()))
    step(*muon, 2), step(*resumed, 2)
    assert torch.equal(muon[0].weight, resumed[0].weight)


def test_a_gradient_of_low_rank_or_none_stays_bounded():
    torch.manual_seed(0)
    matrices = torch.randn(4, 900, 1) @ torch.randn(4, 1, 128)
    matrices[0] = 0
    norms = torch.linalg.matrix_norm(orthogonalized(matrices), 2)
    assert norms[0] == 0 and 0.6 < norms[1:].min() <= norms.max() < 1.3
