"""Bringing a scan into a model's frame."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from detdata.files import DataError
from detdata.frames import Placement, thinned
from detdata.layouts import scannet_scene
from detdata.orientation import frame_doubt
from detdata.records import Dataset, Entry, Labels, Scan, Scene
from detdata.scans import read_scan
from detdata.scans.columns import scan_from_array
from detdata.settings import FileSettings, Frame, Units, Up

_REACH = 50


def place_scan(
    scan: str | Path | Scan | ArrayLike,
    frame: Frame = "room",
    up: Up | None = None,
    units: Units | None = None,
) -> tuple[Scene, Placement]:
    """A file or array as a network sees it, and the placement that leads back.

    A ScanNet scan goes where its data set puts it. What the caller states is not doubted.
    """
    name = "the scan"
    if isinstance(scan, str | Path):
        name, known = str(scan), scannet_scene(Path(scan))
        if known:
            return known
        scan = read_scan(scan)
    elif not isinstance(scan, Scan):
        scan = scan_from_array(scan)

    placement = Placement(up or "z", units or "m")
    sample, is_room = placement.move(thinned(scan.xyz, 20_000)), frame == "room"
    if doubt := frame_doubt(sample, scale=not units, up=is_room and not up):
        raise DataError(f"{name} {doubt}")
    placement = placement.into(frame, scan.xyz)
    return placement.scene(name, scan), placement


def as_room(entry: Entry) -> Scene:
    """Load a benchmark's camera view as a scan like any other, for a model of rooms."""
    view = entry.load()
    scan, labels = Scan(view.xyz, view.rgb), Labels(view.boxes, view.names)
    return Placement().into("room", view.xyz).scene(view.name, scan, labels)


def require_plausible(
    scene: Scene, source: str, data: Dataset, stated: FileSettings, with_up: bool = True
) -> None:
    """Stop on an own scan whose scale or up axis looks wrong, unless the user has stated it."""
    if data.benchmark:
        return
    with_up = with_up and data.frame == "room" and not stated.up
    if doubt := frame_doubt(scene.xyz, scale=not stated.units, up=with_up):
        raise DataError(f"{source} {doubt}")


def without_strays(scene: Scene) -> Scene:
    """Drop points far from the room, such as those seen through a window."""
    if max(scene.xyz.max(), -scene.xyz.min()) <= _REACH:
        return scene
    rows = np.flatnonzero(np.abs(scene.xyz).max(1) <= _REACH)
    if len(rows) < len(scene.xyz) / 2:
        raise DataError(
            f"{scene.name} lies mostly over {_REACH} m from its origin. Check --units; and a model "
            "of single views needs the camera at the origin"
        )
    return scene.with_points(rows)
