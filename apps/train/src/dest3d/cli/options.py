"""Reading a subcommand's options."""

from collections.abc import Sequence
from typing import Any

import tyro

from dest3d.errors import UsageError


def parse[Options](
    kind: type[Options], command: str, arguments: Sequence[str], **more: Any
) -> Options:
    try:
        config = (tyro.conf.AvoidSubcommands,)
        return tyro.cli(kind, prog=f"dest3d {command}", args=arguments, config=config, **more)
    except ValueError as error:  # the settings check themselves
        raise UsageError(str(error)) from error
