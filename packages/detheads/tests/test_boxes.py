import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from detheads import box_giou, box_iou, paired_giou, paired_iou, use_kernel


def random_boxes(count, seed=0, dtype=torch.float64):
    unit = torch.tensor(np.random.default_rng(seed).random((count, 7)), dtype=dtype)
    return unit * unit.new_tensor([1, 1, 1, 2, 2, 2, 7]) + unit.new_tensor(
        [12, 0, 0, 0.1, 0.1, 0.1, 0]
    )


@pytest.mark.golden
@pytest.mark.parametrize("name", ["map_axis_aligned", "map_oriented"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_iou_golden(on_kernel, golden, name, dtype, tolerance):
    case = golden(name, on_kernel.device)
    iou = paired_iou(case["pair_a"].to(dtype), case["pair_b"].to(dtype))
    torch.testing.assert_close(iou.double(), case["pair_iou"], atol=tolerance, rtol=0)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (0.5, 1 / 3), (1, 0)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4)])
def test_collinear_edges_are_exact(on_kernel, turned, shift, expected, dtype, tolerance):
    a = random_boxes(1000, dtype=dtype)
    a[:, 6] *= turned
    b = a.clone()
    b[:, 0] += shift * a[:, 3] * a[:, 6].cos()
    b[:, 1] += shift * a[:, 3] * a[:, 6].sin()
    b[::2, 6] += math.pi
    iou = paired_iou(a, b)
    assert (iou - expected).abs().max() < tolerance
    assert iou.min() >= 0 and iou.max() <= 1


def test_nested_and_empty_boxes(on_kernel):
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


@pytest.mark.parametrize("count", [1, 63, 1025])
def test_any_size_matches_the_reference(on_kernel, assert_near, count):
    a, b = random_boxes(count).T.contiguous().T, random_boxes(3, seed=1)
    results = []
    for name, dtype in [(on_kernel.name, torch.float32), ("reference", torch.float64)]:
        boxes = [part.to(dtype).requires_grad_() for part in (a, b)]
        with use_kernel(name):
            giou = box_giou(*boxes)
        results.append((giou, *torch.autograd.grad(giou.square().sum(), boxes)))
    for pair in zip(*results, strict=True):
        assert_near(*pair, 1e-4)


def test_gradients_are_finite_for_equal_and_empty_boxes(on_kernel):
    a = torch.cat([random_boxes(5, dtype=torch.float32), torch.zeros(1, 7)]).requires_grad_()
    box_giou(a, a.detach()).sum().backward()
    assert a.grad.isfinite().all()
