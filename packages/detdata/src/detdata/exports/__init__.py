"""Boxes as files for other programs, in their scan's own frame and units."""

import hashlib
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from detdata.files import DataError, write_bytes

if TYPE_CHECKING:
    from detdata.records import Labels

Format = Literal["csv", "glb", "dxf", "ifc"]

INVENTORY = "inventory.csv"
_EXTRAS = {"dxf": "ezdxf", "ifc": "ifcopenshell"}
_LEDGER = ".dest3d-exports"
"""A digest of each file that was exported to a folder. CSV and GLB have no place for a seal."""


def export_labels(
    scans: "Mapping[str, Labels]",
    out: str | Path,
    formats: Iterable[Format],
    overwrite: bool = False,
) -> list[Path]:
    """Write `inventory.csv` for all scans, and `<name>.glb`, `.dxf` or `.ifc` for each.

    Only earlier exports that nobody has edited are replaced, unless `overwrite` is set.
    """
    out, written = Path(out), []
    for path, (form, name) in plan_exports(scans, out, formats, overwrite).items():
        writer = import_module(f"{__name__}.{form}")
        content = writer.encode(scans) if name is None else writer.encode(scans[name], name)
        out.mkdir(parents=True, exist_ok=True)
        with (out / _LEDGER).open("a") as ledger:  # first, so that a kill leaves no unknown file
            ledger.write(f"{_digest(content)}\n")
        write_bytes(path, content)
        written.append(path)
    return written


def plan_exports(
    names: Iterable[str], out: Path, formats: Iterable[Format], overwrite: bool
) -> dict[Path, tuple[Format, str | None]]:
    """Each file, with its format and scan. It raises what `export_labels` would, but at once."""
    names = list(names)
    files: dict[Path, tuple[Format, str | None]] = {}
    for form in formats:
        if form not in ("csv", "glb", *_EXTRAS):
            raise DataError(f"{form!r} is not a known export. Choose from csv, glb, dxf and ifc")
        if (library := _EXTRAS.get(form)) and find_spec(library) is None:
            raise DataError(
                f"{form.upper()} files need {library}. Install detdata[{form}], "
                f"or add --with {library} to uv run"
            )
        if form == "csv":
            files[out / INVENTORY] = form, None
        else:
            files |= {out / f"{name}.{form}": (form, name) for name in names}
    ours = (out / _LEDGER).read_text().split() if (out / _LEDGER).exists() else []
    for path in files:
        if not overwrite and path.exists() and _digest(path.read_bytes()) not in ours:
            raise DataError(
                f"{path} is edited, or not from dest3d. Choose another --out, or add --overwrite"
            )
    return files


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
