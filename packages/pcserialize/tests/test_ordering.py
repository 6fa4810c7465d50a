import numpy as np
import pytest
import torch

from pcserialize import AXIS_ORDERS, hilbert_encode, serialize, zorder_encode


def clouds(*shape):
    return np.random.default_rng(0).uniform(-4, 4, (*shape, 3))


@pytest.mark.parametrize("axes", AXIS_ORDERS)
@pytest.mark.parametrize(
    ("curve", "encode"), [("hilbert", hilbert_encode), ("zorder", zorder_encode)]
)
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_the_order_is_a_stable_sort_by_code(axes, curve, encode, convert):
    points = clouds(300)
    points[100:200] = points[:100]
    cells = np.floor((points - points.min(0)) / 0.02).astype(int)
    codes = encode(cells[:, ["xyz".index(axis) for axis in axes]], 9)
    order = serialize(convert(points), 0.02, axes, curve=curve).order
    assert order.tolist() == np.argsort(codes, kind="stable").tolist()


def test_a_cloud_is_ordered_alike_in_any_batch_and_padding_comes_last():
    points = clouds(3, 50)
    points[1] *= 1000
    mask = np.ones((3, 50), bool)
    mask[0, ::2] = mask[2] = False
    points[~mask] = np.nan
    order = serialize(points, 0.02, mask=mask).order
    np.testing.assert_array_equal(order[0, :25], 2 * serialize(points[0, 1::2], 0.02).order + 1)
    np.testing.assert_array_equal(order[0, 25:], np.arange(0, 50, 2))
    np.testing.assert_array_equal(order[2], np.arange(50))


def test_undo_restores_values_and_gradients_pass():
    ordering = serialize(torch.from_numpy(clouds(2, 3, 20)), 0.1)
    values = torch.randn(2, 3, 20, 4, 5, requires_grad=True)
    ordered = ordering.apply(values)
    assert torch.equal(ordered[1, 2], values[1, 2, ordering.order[1, 2]])
    assert torch.equal(ordering.undo(ordered), values)
    (ordered.square().sum() / 2).backward()
    assert torch.equal(values.grad, values)


def test_an_empty_cloud_has_an_empty_order():
    assert serialize(clouds(2, 0), 0.1).apply(np.zeros((2, 0, 4))).shape == (2, 0, 4)


@pytest.mark.parametrize("stray", [1e6, np.nan])
def test_points_beyond_the_grid_are_refused_not_clamped(stray):
    with pytest.raises(ValueError, match="finite and span"):
        serialize(np.array([[0, 0, 0], [stray, 0, 0]]), 0.02)


def test_results_stay_on_the_device():
    assert serialize(torch.empty(2, 9, 3, device="meta"), 0.1).order.device.type == "meta"


def test_points_on_a_grid_get_the_cells_of_a_true_division(kernel):
    """Multiplying by the cell's reciprocal, as CUDA would, puts some in the cell below."""
    steps = np.random.default_rng(0).integers(200, size=(2000, 3))
    points = (steps - steps.min(0)).astype(np.float32) * np.float32(0.04)
    cells = (points / np.float32(0.02)).astype(np.int64)
    assert (cells != (points * np.float32(1 / 0.02)).astype(np.int64)).any()
    found = serialize(torch.from_numpy(points).to(kernel.device), 0.02).order
    assert found.tolist() == np.argsort(hilbert_encode(cells, 21), kind="stable").tolist()


def test_compiled_and_exported_graphs_give_the_same_order():
    class Serializer(torch.nn.Module):
        def forward(self, points, mask):
            return serialize(points, 0.02, "zyx", mask=mask)

    points, mask = torch.from_numpy(clouds(2, 50)), torch.rand(2, 50) > 0.2
    exported = torch.export.export(Serializer(), (torch.zeros_like(points), ~mask)).module()
    for traced in exported, torch.compile(Serializer(), fullgraph=True, backend="eager"):
        assert all(map(torch.equal, traced(points, mask), Serializer()(points, mask)))
        with pytest.raises(RuntimeError, match="must be finite"):
            traced(points * torch.nan, mask)
