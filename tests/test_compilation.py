import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_triton_kernel_compiles_and_fits_a_consumer_card():
    """`nox -s compile` tries every shape, precision, architecture and Triton."""
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), "--quick", "86"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
