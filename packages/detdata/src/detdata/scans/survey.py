"""Surveyors' formats: LAS, LAZ and E57."""

from pathlib import Path

import numpy as np

from detdata.files import DataError
from detdata.scans.columns import Columns, check_count

_CHUNK = 1_000_000


def read_las(path: Path) -> Columns:
    import laspy

    with laspy.open(path) as file:
        count = file.header.point_count
        check_count(count, path)
        has_colour = "red" in file.header.point_format.dimension_names
        xyz, colour = np.empty((count, 3)), np.empty((count * has_colour, 3), np.uint16)
        done = 0
        for chunk in file.chunk_iterator(_CHUNK):
            rows, done = slice(done, done + len(chunk)), done + len(chunk)
            xyz[rows] = np.column_stack([chunk.x, chunk.y, chunk.z])
            if has_colour:
                colour[rows] = np.column_stack([chunk.red, chunk.green, chunk.blue])
    if done != count:
        raise DataError(f"{path} has {done:,} of its {count:,} points. Copy it again")
    return Columns(xyz, colour if has_colour else None)


def read_e57(path: Path) -> Columns:
    """All the scans of the file, each moved by its pose."""
    try:
        import pye57
    except ImportError as error:
        raise DataError(
            f"{path} needs pye57. Install detdata[e57], or add --with pye57 to uv run"
        ) from error

    class File(pye57.E57):  # type: ignore[misc]
        def make_buffer(self, name: str, count: int, **_: bool) -> tuple[np.ndarray, object]:
            """pye57 would read colour into bytes, and fail on the 16 bits that some files have."""
            values = np.empty(count, "f" if name.startswith("color") else "d")
            return values, pye57.libe57.SourceDestBuffer(
                self.image_file, name, values, count, True, True
            )

    xyz, colours = [], []
    with File(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        check_count(sum(header.point_count for header in headers), path)
        channels = ["colorRed", "colorGreen", "colorBlue"]
        has_colour = all("colorRed" in header.point_fields for header in headers)
        for index in (i for i, header in enumerate(headers) if header.point_count):
            scan = file.read_scan(index, colors=has_colour, ignore_missing_fields=True)
            xyz.append(np.column_stack([scan[f"cartesian{axis}"] for axis in "XYZ"]))
            colours.append(
                np.column_stack([scan[name] for name in channels]) if has_colour else xyz[-1][:0]
            )
    return Columns(np.concatenate(xyz), np.concatenate(colours) if has_colour else None)
