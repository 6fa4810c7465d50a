import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pcbackbones import farthest_point_sample, use_kernel


@pytest.fixture
def sample(kernel):
    def run(points, count, **options):
        points = torch.as_tensor(points).to(kernel.device)
        with use_kernel(kernel.name):
            return farthest_point_sample(points, count, **options).tolist()

    return run


def expected(points, count, **options):
    with use_kernel("reference"):
        return farthest_point_sample(points, count, **options).tolist()


def test_ties_go_to_the_lowest_index(sample):
    assert sample([[[1, 1, 1], [2, 1, 1], [0, 1, 1], [1, 1, 1.5]]], 4) == [[0, 1, 2, 3]]


def test_points_at_the_origin_are_skipped_and_picks_repeat(sample):
    cloud = [[0.01, 0, 0], [5, 0, 0], [0, 0.03, 0], [4, 0, 0]]
    assert sample([cloud, [[0, 0, 0]] * 4], 5, skip_origin=True) == [[0, 1, 3, 1, 1], [0] * 5]


@pytest.mark.parametrize(("scale", "shift"), [(2.0**-10, 0), (2.0**20, 0), (1, 4e6)])
def test_neither_scale_nor_place_changes_the_picks(sample, scale, shift):
    points = torch.rand(1, 100, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    assert sample(points * scale + shift, 10) == expected(points, 10)


@pytest.mark.parametrize("count", [1, 63, 1025, 2049, 5000])
def test_any_size_matches_the_reference(sample, count):
    points = torch.randn(3, count, 2, generator=torch.Generator().manual_seed(0)).permute(2, 1, 0)
    assert sample(points, 40) == expected(points, 40)


def test_ties_and_skipped_points_across_buckets(sample, kernel, monkeypatch):
    if kernel.name == "triton":  # so that a bucket takes several blocks
        monkeypatch.setattr("pcbackbones.ops.sampling.gpu.BLOCK", 32)
        monkeypatch.setattr("pcbackbones.ops.sampling.gpu.WARP_BITS", (1, 0, 0))
        monkeypatch.setattr("pcbackbones.ops.sampling.gpu.SLOT_BITS", 3)
    points = torch.randn(1, 1500, 3, generator=torch.Generator().manual_seed(0)).round()
    assert sample(points, 30, skip_origin=True) == expected(points, 30, skip_origin=True)


@given(st.integers(0, 999), st.integers(1, 3000), st.sampled_from([0.5, 0.04, 1e-6]))
def test_buckets_stay_exact_on_lattices_and_uneven_clouds(seed, count, step):
    points = torch.randn(1, count, 3, generator=torch.Generator().manual_seed(seed)) ** 3
    points = (points / step).round() * step * torch.tensor([1, 1, seed % 2])
    assert farthest_point_sample(points, 200).tolist() == expected(points, 200)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="shape"):
        farthest_point_sample(torch.zeros(5, 3), 2)
    with pytest.raises(ValueError, match="finite"):
        farthest_point_sample(torch.full((1, 5, 3), torch.nan), 2)
