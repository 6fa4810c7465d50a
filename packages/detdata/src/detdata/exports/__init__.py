"""Boxes as files for other programs, in their scan's own frame and units."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from detdata.exports.ledger import digest, exported_to, note_exports
from detdata.files import DataError, write_bytes

if TYPE_CHECKING:
    from detdata.records import Labels

Format = Literal["csv", "glb", "dxf", "ifc"]

INVENTORY = "inventory.csv"
_EXTRAS = {"dxf": "ezdxf", "ifc": "ifcopenshell"}


def export_labels(
    scans: "Mapping[str, Labels]",
    out: str | Path,
    formats: Iterable[Format],
    overwrite: bool = False,
) -> list[Path]:
    """Write `inventory.csv` for all scans, and `<name>.glb`, `.dxf` or `.ifc` for each.

    Only earlier exports that nobody has edited are replaced, unless `overwrite` is set.
    """
    out, contents = Path(out), {}
    for path, (form, name) in plan_exports(scans, out, formats, overwrite).items():
        writer = import_module(f"{__name__}.{form}")
        contents[path] = writer.encode(scans) if name is None else writer.encode(scans[name], name)
    if contents:
        note_exports(out, {path.name: content for path, content in contents.items()})
    for path, content in contents.items():
        write_bytes(path, content)
    return list(contents)


def plan_exports(
    names: Iterable[str],
    out: Path,
    formats: Iterable[Format],
    overwrite: bool,
    inputs: Iterable[Path] = (),
) -> dict[Path, tuple[Format, str | None]]:
    """Each file, with its format and scan. It raises what `export_labels` would, but at once.

    None of `inputs` may be replaced, even with `overwrite`.
    """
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
    ours, kept = exported_to(out), {path.resolve() for path in inputs}
    for path in filter(Path.exists, files):
        if path.resolve() in kept:
            raise DataError(f"The export would replace the scan {path}. Choose another --out")
        if not overwrite and digest(path.read_bytes()) not in ours.get(path.name, []):
            raise DataError(
                f"{path} is edited, or not from dest3d. Choose another --out, or add --overwrite"
            )
    return files
