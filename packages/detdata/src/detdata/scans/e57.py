"""E57: several scans, each with its own pose and fields."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detdata.files import DataError
from detdata.records import Floats
from detdata.scans.columns import Columns, check_count

_CARTESIAN = "cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState"
_SPHERICAL = "sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState"
_CHANNELS = "colorRed", "colorGreen", "colorBlue"
_GREY = 0.5
"""For the points that have no colour, among others that do."""


def read_e57(path: Path) -> Columns:
    """All the scans of the file, each moved by its pose."""
    try:
        import pye57
    except ImportError as error:
        raise DataError(
            f"{path} needs pye57. Install detdata[e57], or add --with pye57 to uv run"
        ) from error

    with pye57.E57(str(path)) as file:
        headers = [file.get_header(index) for index in range(file.scan_count)]
        check_count(sum(header.point_count for header in headers), path)
        scans = [_scan(file, header) for header in headers if header.point_count]
    if not scans:
        raise DataError(f"{path} holds no point. Export the scan again")
    xyz = np.concatenate([scan.xyz for scan in scans])
    if all(scan.colour is None for scan in scans):
        return Columns(xyz)
    colours = [np.full(s.xyz.shape, _GREY, "f") if s.colour is None else s.colour for s in scans]
    return Columns(xyz, np.concatenate(colours))


def _scan(file: Any, header: Any) -> Columns:
    *axes, invalid = _CARTESIAN if _CARTESIAN[0] in header.point_fields else _SPHERICAL
    fields = _read(file, header, [*axes, invalid, *_CHANNELS, "isColorInvalid"])
    if invalid in fields:
        fields = {name: values[fields[invalid] == 0] for name, values in fields.items()}
    x, y, z = (fields[axis] for axis in axes)
    if axes[0] == _SPHERICAL[0]:
        x, y, z = x * np.cos(z) * np.cos(y), x * np.cos(z) * np.sin(y), x * np.sin(z)
    xyz = _posed(np.column_stack([x, y, z]), header.node)
    if _CHANNELS[0] not in fields:
        return Columns(xyz)
    colour = np.column_stack([_channel(fields[name], name, header) for name in _CHANNELS])
    if "isColorInvalid" in fields:
        colour[fields["isColorInvalid"] != 0] = _GREY
    return Columns(xyz, colour)


def _read(file: Any, header: Any, wanted: list[str]) -> dict[str, NDArray[Any]]:
    """pye57's own reader would put colour into bytes, and positions into float32."""
    from pye57 import libe57

    count, buffers = header.point_count, libe57.VectorSourceDestBuffer()
    fields = {
        name: np.empty(count, "f" if name in _CHANNELS else "d")
        for name in wanted
        if name in header.point_fields
    }
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, count, True, True))
    reader = header.points.reader(buffers)
    read = reader.read()
    reader.close()
    if read != count:
        raise ValueError(f"a scan has {read:,} of its {count:,} points")
    return fields


def _posed(xyz: Floats, scan: Any) -> Floats:
    """A pose may lack either of its parts, and lists their fields in any order."""
    from scipy.spatial.transform import Rotation

    if scan.isDefined("pose") and scan["pose"].isDefined("rotation"):
        quaternion = [_number(scan["pose"]["rotation"][name]) for name in "xyzw"]
        xyz = xyz @ Rotation.from_quat(quaternion).as_matrix().T if any(quaternion) else xyz
    if scan.isDefined("pose") and scan["pose"].isDefined("translation"):
        xyz += [_number(scan["pose"]["translation"][name]) for name in "xyz"]
    return xyz


def _channel(values: Floats, name: str, header: Any) -> Floats:
    """From 0 to 1, by the scan's limits or, if it has none, by the least usual range that fits."""
    low, high = 0.0, 0.0
    if header.node.isDefined("colorLimits"):
        low, high = (_number(header["colorLimits"][name + end]) for end in ("Minimum", "Maximum"))
    if high <= low:
        low, high = 0, next(top for top in (1, 255, 65535, np.inf) if values.max(initial=0) <= top)
    return ((values - low) / (high - low)).clip(0, 1)


def _number(node: Any) -> float:
    return float(node.scaledValue() if hasattr(node, "scaledValue") else node.value())
