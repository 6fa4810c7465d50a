from contextlib import nullcontext

import pytest
import torch

import detheads


@pytest.fixture
def on_kernel(kernel):
    """Runs a test on each kernel, with new tensors on its device."""
    # A GPU picks its own kernel, and scoring goes back to the CPU.
    forced = nullcontext() if kernel.device == "cuda" else detheads.use_kernel(kernel.name)
    with forced, torch.device(kernel.device):
        yield kernel
