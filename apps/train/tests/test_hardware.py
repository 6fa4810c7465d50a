"""What is said where a device cannot do as asked. No test here needs a GPU."""

import pytest
import torch

from dest3d.cli.backends import use_backends
from dest3d.config.hardware import Device, products_in, require_precision
from dest3d.errors import UsageError


@pytest.fixture
def present(monkeypatch):
    """Makes torch report one accelerator of a kind."""

    def pretend(kind):
        monkeypatch.setattr("torch.accelerator.current_accelerator", lambda **_: torch.device(kind))
        monkeypatch.setattr("torch.accelerator.device_count", lambda: 1)

    return pretend


def test_a_missing_compiler_and_headers_are_named_with_the_remedy(present, monkeypatch, tmp_path):
    present("cuda")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda *_: str(tmp_path))
    with pytest.raises(UsageError, match=r"a C compiler and Python's headers.*gcc python3-dev"):
        Device(device="cuda").accelerator()
    (tmp_path / "Python.h").touch()
    (tmp_path / "clang").touch(0o755)
    assert Device(device="cuda").accelerator() == "cuda"


def test_any_device_that_torch_has_is_allowed(present):
    present("mps")
    assert Device(device="mps").accelerator() == "mps"
    with pytest.raises(UsageError, match=r"no xpu device.*cpu or mps"):
        Device(device="xpu").accelerator()


def test_an_old_card_refuses_bf16(monkeypatch):
    monkeypatch.setattr("torch.cuda.get_device_capability", lambda: (7, 5))
    monkeypatch.setattr("torch.cuda.get_device_name", lambda: "Tesla T4")
    require_precision("float32", "cuda")
    with pytest.raises(UsageError, match="Tesla T4 has no bf16"):
        require_precision("bf16", "cuda")


def test_compiling_is_announced_once(capsys):
    knobs = pytest.importorskip("triton").knobs
    with use_backends([], "cuda"):
        knobs.compilation.listener(cache_hit=True, src=None)
        assert not capsys.readouterr().err
        for _ in range(3):
            knobs.compilation.listener(cache_hit=False, src=None)
    assert capsys.readouterr().err.count("Compiling kernels") == 1
    assert knobs.compilation.listener is None


def test_our_kernels_follow_the_precision_of_products():
    pytest.importorskip("triton")
    from issm.ops.planes import precision_for

    with products_in("tf32"):
        assert precision_for(torch.zeros(1)) == "tf32"
    assert precision_for(torch.zeros(1)) == "tf32x3"
