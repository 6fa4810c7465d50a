import pytest
import torch

import detheads


@pytest.fixture
def on_kernel(kernel):
    """Runs a test on each kernel, with new tensors on its device."""
    with detheads.use_kernel(kernel.name), torch.device(kernel.device):
        yield kernel
