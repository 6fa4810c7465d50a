"""`dest3d import`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from dest3d.cli.options import parse
from dest3d.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Options:
    """Turn a published checkpoint of GroupFree, 3DETR or V-DETR into a model file."""

    checkpoint: Positional[Path]
    preset: str
    """The model that it holds. Its depth, width, queries and inputs are read from the file."""
    out: Path
    """The model file to write."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "import", arguments)
    if options.out.exists():
        raise UsageError(f"{options.out} exists. Remove it, or choose another --out")

    from dest3d.model.published import import_checkpoint

    detector, lines = import_checkpoint(options.checkpoint, options.preset)
    detector.save(options.out)
    print("\n".join([*lines, f"Wrote {options.out}"]))
