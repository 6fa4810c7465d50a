"""The optional CUDA packages, by name."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import issm
import pcbackbones
from dest3d.errors import UsageError
from dest3d.hardware import Backend


@contextmanager
def use_backends(names: Sequence[Backend]) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            for name in names:
                stack.enter_context(
                    issm.use_mamba_ssm() if name == "mamba-ssm" else pcbackbones.use_backend(name)
                )
        except ImportError as error:
            raise UsageError(f"{error}; or leave out --backends") from error
        yield
