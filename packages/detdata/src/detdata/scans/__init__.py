"""Reading point clouds."""

from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from detdata.files import DataError, reading
from detdata.records import Scan
from detdata.scans.columns import Columns, to_scan

# A reader's library is imported only when its format is met.
_READERS = {
    ".ply": "ply.read_ply",
    ".pcd": "pcd.read_pcd",
    ".las": "survey.read_las",
    ".laz": "survey.read_las",
    ".e57": "survey.read_e57",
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
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _READERS:
        raise DataError(f"{path} is not a known kind of scan. Save it as {', '.join(SUFFIXES)}")
    module, function = _READERS[suffix].split(".")
    read: Callable[[Path], Columns] = getattr(import_module(f"{__name__}.{module}"), function)
    with reading(path, f"{suffix[1:].upper()} file"):
        return to_scan(read(path), str(path))


def scans_in(folder: Path) -> list[Path]:
    """The scans directly in a folder, sorted.

    Hidden files, such as macOS's `._` twins, are not scans, nor is a .txt named like another scan.
    """
    found = (path for path in folder.iterdir() if path.suffix.lower() in _READERS)
    scans = sorted(path for path in found if path.is_file() and not path.name.startswith("."))
    stems = Counter(path.stem.casefold() for path in scans)
    return [
        path for path in scans if path.suffix.lower() != ".txt" or stems[path.stem.casefold()] == 1
    ]
