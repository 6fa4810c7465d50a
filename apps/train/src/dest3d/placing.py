"""Bringing a scan into a model's frame."""

from pathlib import Path

from numpy.typing import ArrayLike

from dest3d.settings import InputSettings
from detdata import DataError, Entry, Labels, Placement, Scan, Scene, read_scan, scan_from_array
from detdata.frames import thinned
from detdata.layouts import scannet_scene
from detdata.orientation import frame_doubt
from detdata.settings import Units, Up


def place(
    scan: str | Path | Scan | ArrayLike,
    settings: InputSettings,
    up: Up | None = None,
    units: Units | None = None,
) -> tuple[Scene, Placement]:
    """A ScanNet scan goes where its data set puts it. What the caller states is not doubted."""
    name = "the scan"
    if isinstance(scan, str | Path):
        name, known = str(scan), scannet_scene(Path(scan))
        if known:
            return known
        scan = read_scan(scan)
    elif not isinstance(scan, Scan):
        scan = scan_from_array(scan)

    placement = Placement(up or "z", units or "m")
    sample, is_room = placement.move(thinned(scan.xyz, 20_000)), settings.frame == "room"
    if doubt := frame_doubt(sample, scale=not units, up=is_room and not up):
        raise DataError(f"{name} {doubt}")
    placement = placement.into(settings.frame, scan.xyz)
    return placement.scene(name, scan), placement


def as_room(entry: Entry) -> Scene:
    """Load a benchmark's camera view as a scan like any other, for a model of rooms."""
    view = entry.load()
    scan, labels = Scan(view.xyz, view.rgb), Labels(view.boxes, view.names)
    return Placement().into("room", view.xyz).scene(view.name, scan, labels)
