import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import SimpleNamespace

import pytest
import torch

import issm
from issm.mamba import mamba2_scan, selective_scan


def first_inputs():
    torch.manual_seed(0)
    x, dt, A = torch.randn(2, 37, 6), torch.rand(2, 37, 6), -0.1 - torch.rand(6, 4)
    return x, dt, A, torch.randn(2, 37, 4), torch.randn(2, 37, 4)


def second_inputs():
    torch.manual_seed(0)
    x, dt, A = torch.randn(2, 64, 3, 8), torch.rand(2, 64, 3), -0.1 - torch.rand(3)
    return x, dt, A, torch.randn(2, 64, 16), torch.randn(2, 64, 16), torch.randn(2, 3, 8, 16)


def test_the_selective_scan_is_its_recurrence(assert_near):
    x, dt, A, B, C = first_inputs()
    h, ys = 0, []
    for t in range(37):
        h = (dt[:, t, :, None] * A).exp() * h + (dt[:, t] * x[:, t])[..., None] * B[:, t, None]
        ys.append((h * C[:, t, None]).sum(-1))
    assert_near(selective_scan(x, dt, A, B, C), torch.stack(ys, 1), 1e-5)


def test_a_broken_mamba_ssm_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", None)
    with pytest.raises(ImportError, match=r"Install issm\[mamba\]"), issm.use_mamba_ssm():
        pass


@pytest.fixture
def references(monkeypatch):
    """mamba-ssm's own PyTorch scans. They need its source, but not its CUDA build."""
    spec = (
        sys.modules["mamba_ssm"].__spec__ if "mamba_ssm" in sys.modules else find_spec("mamba_ssm")
    )
    if spec is None:
        pytest.skip("nox -s mamba installs it")
    if not torch.cuda.is_available():
        monkeypatch.setitem(sys.modules, "selective_scan_cuda", SimpleNamespace())
        # Its __init__ is not run: that loads language models, and all that they need.
        monkeypatch.setitem(sys.modules, "mamba_ssm", module_from_spec(spec))
    names = "selective_scan_interface", "triton.ssd_combined"
    return [import_module(f"mamba_ssm.ops.{name}") for name in names]


def test_our_scan_is_mambas_where_all_states_share_a_step(references, assert_near):
    x, dt, A, B, C, h0 = second_inputs()
    expected, h = references[0].selective_scan_ref(
        x.flatten(2).mT,
        dt.repeat_interleave(8, -1).mT,
        A.repeat_interleave(8)[:, None].expand(-1, 16),
        B.mT,
        C.mT,
        return_last_state=True,
    )
    y, h_final = mamba2_scan(x, dt, A, B, C, torch.zeros_like(h0))
    assert_near(y.flatten(2).mT, expected, 1e-5)
    assert_near(h_final.flatten(1, 2), h, 1e-5)


def run_untuned(tuner, *arguments, **keywords):
    return tuner.fn.run(*arguments, **keywords, **tuner.configs[-1].all_kwargs())


def test_the_backend_gives_our_results(references, monkeypatch, assert_near):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":  # its first scan is CUDA only; its second is Triton, and can be interpreted
        monkeypatch.setattr(references[0], "selective_scan_fn", references[0].selective_scan_ref)
        monkeypatch.setattr(torch.cuda, "device", lambda index: nullcontext())
        monkeypatch.setattr("triton.runtime.autotuner.Autotuner.run", run_untuned)
    first, second = ([t.to(device) for t in inputs] for inputs in (first_inputs(), second_inputs()))
    ours = selective_scan(*first), *mamba2_scan(*second)
    with issm.use_mamba_ssm():
        theirs = selective_scan(*first), *mamba2_scan(*second)
    for pair in zip(theirs, ours, strict=True):
        assert_near(*pair, 1e-5 if device == "cpu" else 5e-3)  # on a GPU it multiplies in TF32
