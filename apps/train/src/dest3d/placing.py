"""Bringing a scan into a model's frame."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dest3d.settings import InputSettings
from detdata import DataError, Placement, Scan, Scene, read_scan, scan_from_array
from detdata.frames import thinned
from detdata.layouts.mmdet3d import indexed_scan
from detdata.orientation import scale_doubt, up_doubt
from detdata.settings import Units, Up


def place(
    scan: str | Path | Scan | ArrayLike,
    settings: InputSettings,
    up: Up | None = None,
    units: Units | None = None,
) -> tuple[Scene, Placement]:
    """A benchmark's scan goes where its index puts it. What the caller states is not doubted."""
    name = "the scan"
    if isinstance(scan, str | Path):
        name, indexed = str(scan), indexed_scan(Path(scan))
        if indexed:
            scene = indexed.load()
            return scene.with_boxes(
                np.full(len(scene.boxes), indexed.yaw_is_known)
            ), indexed.alignment
        scan = read_scan(scan)
    elif not isinstance(scan, Scan):
        scan = scan_from_array(scan)

    placement = Placement(up or "z", units or "m")
    sample, is_room = placement.move(thinned(scan.xyz, 20_000)), settings.frame == "room"
    doubt = None if units else scale_doubt(sample)
    if doubt := doubt or (up_doubt(sample) if is_room and not up else None):
        raise DataError(f"{name} {doubt}")
    placement = placement.into(settings.frame, scan.xyz)
    return placement.scene(name, scan), placement
