import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pcserialize
from pcserialize import hilbert_decode, hilbert_encode, zorder_decode, zorder_encode

CURVES = [(hilbert_encode, hilbert_decode), (zorder_encode, zorder_decode)]


@pytest.fixture(params=["numpy", "tensor", "cuda", "mps"])
def convert(request, monkeypatch):
    """Without an accelerator, its path is taken on the CPU."""
    if request.param == "cuda":
        pytest.importorskip("triton")
        if torch.cuda.is_available():
            return torch.Tensor.cuda
    if request.param in ("cuda", "mps"):
        monkeypatch.setattr(pcserialize.codes, "device_type", lambda _: request.param)
    return torch.Tensor.numpy if request.param == "numpy" else torch.Tensor.clone


@pytest.mark.golden
@pytest.mark.parametrize("bits", [1, 3, 9, 16, 21])
def test_hilbert_golden(golden, convert, bits):
    case = golden("hilbert")
    cells, codes = convert(case[f"cells_{bits}"]), convert(case[f"codes_{bits}"])
    encoded = hilbert_encode(cells, bits)
    assert type(encoded) is type(cells)
    assert encoded.tolist() == codes.tolist()
    assert hilbert_decode(codes, bits).tolist() == cells.tolist()


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 5])
def test_the_hilbert_curve_steps_through_faces(convert, bits):
    cells = hilbert_decode(convert(torch.arange(8**bits)), bits)
    assert (abs(cells[1:] - cells[:-1]).sum(-1) == 1).all()


def test_zorder_interleaves_with_x_highest(convert):
    cells = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [2, 0, 3], [2**21 - 1] * 3])
    assert zorder_encode(convert(cells), 21).tolist() == [4, 2, 1, 0b101001, 2**63 - 1]


@pytest.mark.parametrize(("encode", "decode"), CURVES)
@given(bits=st.integers(1, 21), shape=st.lists(st.integers(0, 4), max_size=3))
def test_decoding_undoes_encoding(encode, decode, bits, shape):
    cells = np.random.default_rng(bits).integers(0, 2**bits, (*shape, 3), dtype=np.uint32)
    codes = encode(cells, bits)
    assert codes.dtype == np.int64
    assert codes.shape == tuple(shape)
    np.testing.assert_array_equal(decode(codes, bits), cells)


@pytest.mark.parametrize(("encode", "decode"), CURVES)
def test_bad_input_is_refused(encode, decode):
    for cells, bits, message in [
        ([8, 0, 0], 3, "from 0 to 7"),
        ([-1, 0, 0], 3, "from 0 to 7"),
        ([0, 0, 0], 22, "from 1 to 21"),
        ([0, 0], 3, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            encode(np.array(cells), bits)
    with pytest.raises(TypeError, match="integers"):
        encode(torch.zeros(3), 3)
    with pytest.raises(ValueError, match="from 0 to 511"):
        decode(np.array([512]), 3)


@pytest.mark.parametrize("count", [1, 63, 1025])
def test_any_size_and_layout(convert, count):
    cells = torch.randint(2**21, (3, count), generator=torch.Generator().manual_seed(0)).T
    assert hilbert_decode(hilbert_encode(convert(cells), 21), 21).tolist() == cells.tolist()


def test_the_triton_operator_passes_opcheck():
    pytest.importorskip("triton")
    from pcserialize._gpu import encode

    device = "cuda" if torch.cuda.is_available() else "cpu"
    machine = pcserialize.codes._machine_on(torch, device, "hilbert", True, 6)
    torch.library.opcheck(encode, (torch.randint(64, (5, 3), device=device), *machine))


def test_arrays_need_no_torch():
    code = "import sys, numpy, pcserialize; pcserialize.serialize(numpy.eye(3), 0.1);"
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)
