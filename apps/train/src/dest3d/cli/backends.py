"""Which kernels a command runs on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from numba.core import event

import issm
import pcbackbones
from dest3d.cli.console import say
from dest3d.config.hardware import Backend
from dest3d.errors import UsageError


class _CompileNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, _: object) -> None:
        if not self.given:
            self.given = True
            say("Compiling kernels for this machine. That takes up to a minute, once.")

    def on_end(self, _: object) -> None:
        pass

    def on_triton(self, *, cache_hit: bool, **_: object) -> None:
        if not cache_hit:
            self.on_start(None)


@contextmanager
def use_backends(names: Sequence[Backend], accelerator: str) -> Iterator[None]:
    """Our own kernels, but for those of the named packages."""
    with ExitStack() as stack:
        try:
            for name in names:
                stack.enter_context(
                    issm.use_mamba_ssm() if name == "mamba-ssm" else pcbackbones.use_backend(name)
                )
        except ImportError as error:
            raise UsageError(f"{error}; or leave out --backends") from error
        notice = _CompileNotice()
        if accelerator == "cuda":
            from triton import knobs

            stack.enter_context(knobs.compilation.scope())
            knobs.compilation.listener = notice.on_triton
        with event.install_listener("numba:compile", notice):
            yield
