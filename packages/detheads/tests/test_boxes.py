import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from detheads import box_giou, box_iou, paired_giou, paired_iou


def random_boxes(count, seed=0, dtype=torch.float64):
    unit = torch.rand(count, 7, dtype=dtype, generator=torch.Generator().manual_seed(seed))
    return unit * unit.new_tensor([1, 1, 1, 2, 2, 2, 7]) + unit.new_tensor(
        [12, 0, 0, 0.1, 0.1, 0.1, 0]
    )


@pytest.mark.golden
@pytest.mark.parametrize("name", ["map_axis_aligned", "map_oriented"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_iou_golden(golden, name, dtype, tolerance):
    case = golden(name)
    iou = box_iou(case["pair_a"].to(dtype), case["pair_b"].to(dtype)).diagonal()
    torch.testing.assert_close(iou.double(), case["pair_iou"], atol=tolerance, rtol=0)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (0.5, 1 / 3), (1, 0)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4)])
def test_collinear_edges_are_exact(turned, shift, expected, dtype, tolerance):
    a = random_boxes(1000, dtype=dtype)
    a[:, 6] *= turned
    b = a.clone()
    b[:, 0] += shift * a[:, 3] * a[:, 6].cos()
    b[:, 1] += shift * a[:, 3] * a[:, 6].sin()
    b[::2, 6] += math.pi
    iou = paired_iou(a, b)
    assert (iou - expected).abs().max() < tolerance
    assert iou.min() >= 0 and iou.max() <= 1


def test_nested_and_empty_boxes():
    boxes = torch.tensor([[0, 0, 0, 4, 4, 1, 0.3], [0.1, 0, 0, 1, 1, 1, 1.0], [0] * 7])
    expected = torch.tensor([[1, 1 / 16, 0], [1 / 16, 1, 0], [0, 0, 0]])
    torch.testing.assert_close(box_iou(boxes, boxes), expected)
    assert box_iou(boxes[:0], boxes).shape == (0, 3)


def test_giou_counts_the_gap():
    a, b = torch.tensor([[0.0, 0, 0, 1, 1, 1, 0]]), torch.tensor([[3.0, 0, 0, 1, 1, 1, 0]])
    assert box_giou(a, b).item() == pytest.approx(-0.5)


@given(st.integers(0, 999))
def test_giou_is_symmetric_and_the_upright_shortcut_agrees(seed):
    a, b = random_boxes(40, seed).chunk(2)
    torch.testing.assert_close(box_giou(a, b), box_giou(b, a).T)
    a[:, 6] = b[:, 6] = 0
    torch.testing.assert_close(paired_giou(a, b, upright=True), paired_giou(a, b))


@pytest.mark.parametrize("parallel", [False, True])
def test_gradients_are_right(parallel):
    a, b = (boxes.clone() for boxes in random_boxes(60).chunk(2))
    if parallel:
        a[:, 6] = b[:, 6]
    assert torch.autograd.gradcheck(paired_giou, (a.requires_grad_(), b.requires_grad_()))


def test_gradients_are_finite_for_equal_and_empty_boxes():
    a = torch.cat([random_boxes(5, dtype=torch.float32), torch.zeros(1, 7)]).requires_grad_()
    box_giou(a, a.detach()).sum().backward()
    assert a.grad.isfinite().all()
