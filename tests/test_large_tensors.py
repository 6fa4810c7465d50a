"""Kernels on tensors of over 2**31 elements. Each result's end must equal that of a small call."""

import pytest
import torch

import issm
import pcbackbones


def has_memory():
    return torch.cuda.is_available() and torch.cuda.get_device_properties(0).total_memory > 38e9


pytestmark = pytest.mark.skipif(not has_memory(), reason="it needs a GPU with 40 GB")


@pytest.fixture(autouse=True)
def on_cuda():
    torch.manual_seed(0)
    with torch.device("cuda"):
        yield
    torch.cuda.empty_cache()


def test_scan_on_cuda(assert_near):
    batch, M, H, K = 130, 4096, 4, 1024
    x, dt = torch.randn(batch, M, H, 4), torch.rand(batch, M, H, K).mul_(0.1).requires_grad_()
    B, h0, A = (
        torch.randn(1, M, K).expand(batch, -1, -1),
        torch.randn(batch, H, 4, K),
        -torch.rand(H),
    )
    results = []
    for rows in (slice(None), slice(-1, None)):
        own = dt[rows]
        y, _ = issm.scan(x[rows], own, A, B[rows], B[rows], h0[rows])
        results.append((y[-1], torch.autograd.grad(y.sum(), own)[0][-1].clone()))
    for pair in zip(*results, strict=True):
        assert_near(*pair, 1e-5)


def test_lookup_on_cuda(assert_near):
    points, boxes = 4 * torch.rand(130, 4096, 3), 2 * torch.rand(130, 1024, 7)
    table = torch.randn(1, 10, 10, 10, 4, requires_grad=True)
    results = []
    for rows in (slice(None), slice(-1, None)):
        last = issm.vertex_lookup(points[rows], boxes[rows], table)[-1]
        results.append((last.clone(), *torch.autograd.grad(last.sum(), table)))
    for pair in zip(*results, strict=True):
        assert_near(*pair, 1e-5)


def test_sparse_convolution_on_cuda(assert_near):
    rows = (1 << 25) + 99
    features, weight = torch.randn(rows, 64), torch.randn(1, 64, 64, requires_grad=True)
    itself = pcbackbones.KernelMap(torch.arange(rows, dtype=torch.int32)[None], rows)
    outputs = pcbackbones.sparse_conv(features, weight, itself)[-99:], features[-99:] @ weight[0]
    results = [(out, *torch.autograd.grad(out.sum(), weight)) for out in outputs]
    for pair in zip(*results, strict=True):
        assert_near(*pair, 1e-5)
