"""Reading point clouds."""

from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from detdata.exports.ledger import exported_to
from detdata.files import DataError, reading
from detdata.records import Scan
from detdata.scans.columns import Columns, to_scan
from detdata.settings import Units, Up

# A reader's library is imported only when its format is met.
_READERS = {
    ".ply": "ply.read_ply",
    ".pcd": "pcd.read_pcd",
    ".las": "las.read_las",
    ".laz": "las.read_las",
    ".e57": "e57.read_e57",
    **dict.fromkeys([".obj", ".glb", ".gltf", ".stl"], "meshes.read_mesh"),
    ".asc": "tables.read_table",
    ".xyz": "tables.read_table",
    ".pts": "tables.read_table",
    ".csv": "tables.read_table",
    ".txt": "tables.read_table",
    ".npy": "arrays.read_numpy",
    ".npz": "arrays.read_numpy",
    ".bin": "arrays.read_raw",
}
SUFFIXES = tuple(_READERS)


def read_scan(path: str | Path) -> Scan:
    """Read a point cloud by its suffix. Rows that are not finite are dropped, and counted."""
    with reading(Path(path), "scan", may_be_empty=True):
        return to_scan(read_columns(Path(path)), str(path))


def read_columns(path: Path) -> Columns:
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise DataError(f"{path} is not a known kind of scan. Save it as {', '.join(SUFFIXES)}")
    module, function = _READERS[suffix].split(".")
    read: Callable[[Path], Columns] = getattr(import_module(f"{__name__}.{module}"), function)
    with reading(path, f"{suffix[1:].upper()} file"):
        return read(path)


def declared_frame(path: Path) -> tuple[Up | None, Units | None]:
    """What `read_scan` would give as `up` and `units`, without reading the points."""
    if path.suffix.lower() in (".las", ".laz"):
        from detdata.scans.las import declared_units

        with reading(path, "LAS file"):
            return None, declared_units(path)
    return ("y", "m") if path.suffix.lower() in (".glb", ".gltf") else (None, None)


def scans_in(folder: Path) -> list[Path]:
    """The scans directly in a folder, sorted.

    Hidden files, such as macOS's `._` twins, are not scans, nor is a .txt named like another scan,
    nor a CSV or GLB file of exported boxes.
    """
    if (folder / "coord.npy").is_file():  # Pointcept keeps each field in a file of its own
        return [folder / "coord.npy"]
    exports = exported_to(folder)
    found = (p for p in folder.iterdir() if p.suffix.lower() in _READERS and p.name not in exports)
    scans = sorted(path for path in found if path.is_file() and not path.name.startswith("."))
    stems = Counter(path.stem.casefold() for path in scans)
    return [
        path for path in scans if path.suffix.lower() != ".txt" or stems[path.stem.casefold()] == 1
    ]
