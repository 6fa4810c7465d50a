import pytest
import torch
from torch.nn import functional as F

import pcbackbones as pcb


def random_voxels(count=200, device="cpu"):
    torch.manual_seed(0)
    clouds = [torch.rand(n, 3).to(device) * 16 - 8 for n in (count, count // 2)]
    return pcb.voxelize(clouds, 1.0)[0]


def dense(features, voxels, side):
    grid = features.new_zeros(2, side, side, side, features.shape[1])
    grid[(voxels.scenes, *(voxels.cells + side // 2).T)] = features
    return grid.movedim(-1, 1)


def rows_of(grid, voxels):
    return grid.movedim(1, -1)[(voxels.scenes, *(voxels.cells + grid.shape[-1] // 2).T)]


@pytest.mark.parametrize("kind", ["same", "down", "skip", "up"])
def test_each_map_equals_a_dense_convolution(kernel, assert_near, kind):
    fine = random_voxels(device=kernel.device)
    source = fine.coarser if kind == "up" else fine
    target = fine.coarser if kind in ("down", "skip") else fine
    size = {"skip": 1, "up": 2}.get(kind, 3)
    features = torch.randn(len(source), 3, device=kernel.device, requires_grad=True)
    weight = torch.randn(size**3, 3, 5, device=kernel.device, requires_grad=True)
    with pcb.use_kernel(kernel.name):
        actual = pcb.sparse_conv(features, weight, getattr(fine, f"{kind}_map"))

    cube = weight.double().reshape(size, size, size, 3, 5).permute(4, 3, 2, 1, 0)
    if kind == "up":
        grid = F.conv_transpose3d(
            dense(features.double(), source, 8), cube.transpose(0, 1), stride=2
        )
    else:
        stride = 1 if kind == "same" else 2
        grid = F.conv3d(dense(features.double(), source, 16), cube, None, stride, size // 2)
    expected, grad = rows_of(grid, target).float(), torch.randn_like(actual)
    assert_near(actual, expected, 1e-5)
    found, wanted = (torch.autograd.grad(y, (features, weight), grad) for y in (actual, expected))
    for pair in zip(found, wanted, strict=True):
        assert_near(*pair, 1e-5)


@pytest.mark.parametrize(
    ("count", "inputs", "outputs"), [(2, 1, 1), (70, 130, 113), (1025, 4, 4), (9000, 7, 32)]
)
def test_any_size_matches_the_reference(kernel, assert_near, count, inputs, outputs):
    if kernel == ("triton", "cpu") and count > 1000:
        pytest.skip("too slow in the interpreter")
    voxels = random_voxels(count, kernel.device)
    features = torch.randn(inputs, len(voxels), device=kernel.device, requires_grad=True)
    weight = torch.randn(27, inputs, outputs, device=kernel.device, requires_grad=True)
    results = []
    for name in (kernel.name, "reference"):
        with pcb.use_kernel(name):
            out = pcb.sparse_conv(features.T, weight, voxels.same_map)
        results.append((out, *torch.autograd.grad(out.square().sum(), (features, weight))))
    for pair in zip(*results, strict=True):
        assert_near(*pair, 1e-5)


def test_the_operator_passes_opcheck(kernel):
    if kernel.name == "reference":
        pytest.skip("it is no operator")
    down = random_voxels(20, kernel.device).skip_map
    features = torch.randn(down.input_rows, 3, device=kernel.device)
    weight = torch.randn(1, 3, 5, device=kernel.device)
    arguments = features.requires_grad_(), weight.requires_grad_(), down.sources, down.targets
    torch.library.opcheck(torch.ops.pcbackbones.sparse_conv, (*arguments, kernel.name))


def test_a_voxel_keeps_its_first_point():
    cloud = torch.tensor([[0.15, 0, 0], [-0.01, 0, 0], [0.11, 0.05, 0]])
    voxels, first = pcb.voxelize([cloud, cloud[2:]], 0.1)
    assert voxels.cells.tolist() == [[-1, 0, 0], [1, 0, 0], [1, 0, 0]]
    assert (voxels.scenes.tolist(), first.tolist()) == ([0, 0, 1], [1, 0, 3])


@pytest.mark.parametrize("value", [1000.0, torch.nan])
def test_points_out_of_reach_are_refused(value):
    with pytest.raises(ValueError, match="finite and within 655"):
        pcb.voxelize([torch.full((1, 3), value)], 0.01)


def test_the_backbone_has_its_published_size():
    with torch.device("meta"):
        assert sum(p.numel() for p in pcb.SparseResNet(3).parameters()) == 63_457_088 + 4_143_360


def test_a_scene_does_not_depend_on_its_batch():
    settings = pcb.SparseResNetSettings(voxel=0.05, widths=(8, 16), blocks=(1, 2), points=30)
    backbone = pcb.SparseResNet(2, settings).eval()
    clouds = [torch.rand(900, 5) * 2, torch.rand(20, 5) - 2]
    both, alone = backbone(clouds), backbone(clouds[1:])
    assert both.features.shape == (2, 30, 256)
    torch.testing.assert_close([part[1:] for part in both[:2]], list(alone[:2]))
    counts = [pcb.count_voxels(cloud, settings) for cloud in clouds]
    torch.testing.assert_close(backbone(clouds, counts), both, rtol=0, atol=0)


@pytest.mark.parametrize("row", [-2, 5])
def test_a_map_cannot_point_outside_its_rows(row):
    with pytest.raises(ValueError, match="under input_rows, 5"):
        pcb.KernelMap(torch.tensor([[0, row]], dtype=torch.int32), 5)
