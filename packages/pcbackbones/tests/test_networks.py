import pytest
import torch
from torch import nn

import pcbackbones as pcb
from pcbackbones.attention import attend_nearby
from pcbackbones.pointnet import SetAbstraction, build_levels


def results(output, inputs):
    return output, *torch.autograd.grad(output.square().sum(), inputs)


def test_sped_up_linears_compute_the_same(assert_near):
    model, given = nn.Sequential(nn.Linear(130, 200)), torch.randn(2, 400, 130, requires_grad=True)
    inputs, names = (given, *model.parameters()), list(model.state_dict())
    before = results(model(given), inputs)
    pcb.speed_up_linears(model)
    assert list(model.state_dict()) == names
    for pair in zip(results(model(given), inputs), before, strict=True):
        assert_near(*pair, 1e-5)


@pytest.mark.parametrize("reach", [0.1, 0.7, 50])
def test_attention_by_slabs_equals_masked_attention(assert_near, reach):
    torch.manual_seed(0)
    points = (torch.randn(2, 300, 3) * 8).round() / 8
    qkv = torch.randn(2, 300, 3, 2, 4, requires_grad=True)
    mask = (points[:, :, None] - points[:, None]).norm(dim=-1) < reach
    whole = nn.functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), mask[:, None])
    outputs = attend_nearby(qkv, points, reach, 0.0), whole.transpose(1, 2)
    for pair in zip(*(results(output, qkv) for output in outputs), strict=True):
        assert_near(*pair, 1e-5)


@pytest.mark.parametrize("sizes", [(200, 90, 30, 9), (200, 300, 30, 9)])
def test_each_level_is_sampled_from_the_last_even_on_a_lattice(sizes):
    torch.manual_seed(0)
    points = (torch.randn(2, 600, 3) * 2).round() + 0.5
    for level, size in zip(
        build_levels(points, pcb.LevelSettings(points=sizes)), sizes, strict=True
    ):
        points = points.take_along_dim(pcb.farthest_point_sample(points, size)[..., None], 1)
        assert torch.equal(level.points, points)


def test_pooling_in_parts_changes_nothing(monkeypatch):
    (level,) = build_levels(torch.rand(2, 99, 3), pcb.LevelSettings(points=(31, 1, 1, 1)), 1)
    layer, features = SetAbstraction(2, 8, 8).eval(), torch.randn(2, 99, 2)
    whole = layer(features, level)
    monkeypatch.setattr("pcbackbones.pointnet._ROWS_AT_ONCE", 500)
    with torch.no_grad():
        torch.testing.assert_close(layer(features, level), whole)
