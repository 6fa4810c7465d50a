import sys
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcbackbones as pcb


def on(kernel, operator, *arguments):
    with pcb.use_kernel(kernel.name):
        return operator(
            *(a.to(kernel.device) if torch.is_tensor(a) else a for a in arguments)
        ).cpu()


REFERENCE = SimpleNamespace(name="reference", device="cpu")


def line(*xs):
    return torch.tensor([[[x, 0.0, 0.0] for x in xs]])


def test_a_ball_takes_the_first_points_strictly_inside(kernel):
    found = on(kernel, pcb.ball_query, line(0, 3, 9), line(0.5, 0.4, 3.1, 0.3, 0.2, 0), 0.5, 3)
    assert found.tolist() == [[[1, 3, 4], [2, 2, 2], [0, 0, 0]]]


@pytest.mark.parametrize(("centers", "points"), [(1, 1), (9, 63), (30, 1025)])
def test_any_size_matches_the_reference(kernel, centers, points):
    torch.manual_seed(0)
    a, b = (torch.randn(2, 3, n).mul(4).round().mT / 4 for n in (centers, points))  # many ties
    assert torch.equal(*(on(k, pcb.ball_query, a, b, 0.75, 7) for k in (kernel, REFERENCE)))
    values = torch.randn(2, points, 5)
    torch.testing.assert_close(
        *(on(k, pcb.three_interpolate, a, b, values) for k in (kernel, REFERENCE))
    )


@given(st.integers(0, 999), st.sampled_from([0.01, 0.2, 50]), st.sampled_from([0, 1000]))
def test_the_grid_misses_nothing_in_uneven_clouds(seed, radius, shift):
    points = torch.randn(1, 900, 3, generator=torch.Generator().manual_seed(seed)) ** 5 + shift
    arguments = points[:, :60], points, radius, 16
    assert torch.equal(pcb.ball_query(*arguments), on(REFERENCE, pcb.ball_query, *arguments))


def test_interpolation_weighs_by_inverse_distance(kernel):
    values = torch.tensor([[[4.0], [8.0]]])
    found = on(kernel, pcb.three_interpolate, line(1, 0), line(0, 4), values)
    torch.testing.assert_close(found, torch.tensor([[[5.0], [4.0]]]))


def test_operators_pass_opcheck(kernel):
    if kernel.name == "reference":
        pytest.skip("it is no operator")
    a, b = (torch.rand(2, count, 3, device=kernel.device) for count in (5, 9))
    pcb.ball_query, pcb.three_interpolate  # noqa: B018  (importing registers them)
    torch.library.opcheck(torch.ops.pcbackbones.farthest_point_sample, (b, 4, -1.0, kernel.name))
    torch.library.opcheck(torch.ops.pcbackbones.ball_query, (a, b, 0.2, 4, kernel.name))
    torch.library.opcheck(torch.ops.pcbackbones.three_nearest, (a, b, kernel.name))


@pytest.mark.parametrize(
    ("name", "module"), [("spconv", "spconv"), ("pointnet2-ops", "pointnet2_ops")]
)
def test_a_missing_backend_says_what_to_install(monkeypatch, name, module):
    for loaded in [m for m in sys.modules if module in m]:
        monkeypatch.delitem(sys.modules, loaded)
    monkeypatch.setitem(sys.modules, module, None)
    with (
        pytest.raises(ImportError, match=f"{name} cannot be imported.*Install"),
        pcb.use_backend(name),
    ):
        pass


def test_pointnet2_ops_gets_its_own_argument_order(monkeypatch):
    from pcbackbones.ops.ball_query.reference import query
    from pcbackbones.ops.sampling.reference import sample

    calls = []
    stand_in = SimpleNamespace(
        furthest_point_sample=lambda xyz, npoint: (
            calls.append(1) or sample(xyz, npoint, 1e-3).int()
        ),
        ball_query=lambda r, n, xyz, new_xyz: (
            calls.append(2) or query(new_xyz, xyz, r * r, n).int()
        ),
    )
    monkeypatch.setitem(sys.modules, "pointnet2_ops", SimpleNamespace(pointnet2_utils=stand_in))
    levels = pcb.LevelSettings(points=(32, 16, 8, 4))
    backbone, clouds = (
        pcb.PointNet(0, pcb.PointNetSettings(levels=levels)).eval(),
        [torch.rand(99, 3)],
    )
    ours = backbone(clouds)
    assert calls == []
    with pcb.use_backend("pointnet2-ops"):
        torch.testing.assert_close(backbone(clouds), ours)
    assert calls == [1, 2, 2, 2, 2]


@pytest.mark.parametrize(("multiplier", "count"), [(1, 650_112), (2, 2_438_336)])
def test_pointnet_has_its_published_size(multiplier, count):
    backbone = pcb.PointNet(0, pcb.PointNetSettings(multiplier=multiplier))
    assert sum(parameter.numel() for parameter in backbone.parameters()) == count


@pytest.mark.parametrize("detach", [False, True])
def test_fusion_adds_pointnet_to_the_scaled_encoder(detach):
    levels = pcb.LevelSettings(points=(32, 16, 8, 4))
    settings = pcb.DETREncoderSettings(fusion="add", width=16, levels=levels, detach=detach)
    encoder, clouds = (
        pcb.DETREncoder(0, settings).eval(),
        [torch.rand(99, 3), 3 * torch.rand(99, 3)],
    )
    encoder.pointnet.settings = pcb.PointNetSettings(levels=levels)
    fused, local = encoder(clouds), encoder.pointnet(clouds)
    assert torch.equal(fused.indices, local.indices)
    scaled = fused.features - local.features
    torch.testing.assert_close(scaled.amin(1), torch.zeros(2, 16))
    varies = scaled.std(1) > 1e-6  # a constant channel stays at 0
    assert varies.any()
    torch.testing.assert_close(scaled.amax(1), varies.float())
    fused.features.square().sum().backward()
    assert (encoder.layers[0].qkv.weight.grad is None) == detach
