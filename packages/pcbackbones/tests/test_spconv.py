import subprocess
import sys

import pytest
import torch

import pcbackbones as pcb
from pcbackbones.ops.dispatch import load

pytest.importorskip("spconv", reason="nox -s spconv installs it")


def load_all_but_convolution(operator, kernel):
    assert operator != "convolution"
    return load(operator, kernel)


def test_the_backbone_gives_the_same_features_and_gradients(assert_near, monkeypatch):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    settings = pcb.SparseResNetSettings(
        voxel=0.05, widths=(16, 32), blocks=(2, 1), width=16, points=99
    )
    backbone = pcb.SparseResNet(3, settings).to(device)
    clouds = [torch.rand(n, 6, device=device) * 2 - 1 for n in (3000, 500)]

    def run():
        features = backbone(clouds).features
        return features, *torch.autograd.grad(features.pow(3).sum(), list(backbone.parameters()))

    ours = run()
    monkeypatch.setattr("pcbackbones.ops.dispatch.load", load_all_but_convolution)
    with pcb.use_backend("spconv"):
        theirs = run()
    for pair in zip(theirs, ours, strict=True):
        assert_near(*pair, 1e-4)


def test_it_is_not_imported_unless_named():
    code = "import sys, torch, pcbackbones as p; p.SparseResNet(1).eval()([torch.rand(9, 4)]);"
    subprocess.run([sys.executable, "-c", code + "assert 'spconv' not in sys.modules"], check=True)
