"""Bringing a scan into a model's frame."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from detdata.cleaning import clusters_of, evened, one_per_cell
from detdata.files import DataError
from detdata.frames import Placement, thinned, trimmed_bounds
from detdata.geometry import levelling_matrix
from detdata.levelling import find_floors
from detdata.orientation import evident_units, feet_doubt, scale_doubt
from detdata.records import Dataset, Entry, Floats, Labels, Scan, Scene
from detdata.scans import read_scan
from detdata.scans.columns import scan_from_array
from detdata.settings import FileSettings, Frame, Units, Up
from detdata.tiling import floor_middle
from detdata.uprightness import evident_up, is_depth_image, up_doubt

_REACH = 50
_LEVEL = 0.15
"""Degrees. A floor that tilts by less is left as it is."""
_SPACING = 0.08
"""Metres between the points of the sample that a scan is placed by."""
_OFF_GRID = 0.0377
"""Metres. The median may be a point or a wall, which must not lie on the edge between two cells."""
_FAINT = 0.2
"""Of the usual density. Sparser points, such as reflections, have no say in where the floor is."""
_SMALL_CLUSTER = 0.25
"""Of the largest."""
_LEAST_FLOOR = 1.5
"""Square metres."""
_SAG = 0.2
"""Metres by which a scanned floor may sink below its plane."""
_MARGIN = 1.0
"""Metres around the main clusters of a sample, for the points that the sample missed."""


def place_scan(
    scan: str | Path | Scan | ArrayLike,
    frame: Frame = "room",
    up: Up | None = None,
    units: Units | None = None,
) -> tuple[Scene, Placement]:
    """A file or array as a network sees it, and the placement that leads back.

    A ScanNet scan goes where its data set puts it. `up` and `units` override what the file
    declares and what the room suggests.
    """
    from detdata.layouts import scannet_scene  # the layouts place their own scans

    name = "the scan"
    if isinstance(scan, str | Path):
        name, known = str(scan), scannet_scene(Path(scan))
        if known:
            return known
        scan = read_scan(scan)
    elif not isinstance(scan, Scan):
        scan = scan_from_array(scan)

    return place_unlabelled(name, scan, frame, up, units)


def place_unlabelled(
    name: str, scan: Scan, frame: Frame, up: Up | None, units: Units | None
) -> tuple[Scene, Placement]:
    """What neither the caller nor the file states is taken from the room, or else refused."""
    up, units, notes = up or scan.up, units or scan.units, []
    if not units and frame == "room" and (units := evident_units(_distinct_sample(scan.xyz))):
        notes.append(f"is taken to be in {units}, by its size; --units overrides that")
    if not up and frame == "room" and is_depth_image(scan.xyz):
        up = "-y"
        notes.append("is taken for a depth camera's view, with -y up; --up overrides that")
    scene, placement = place(name, scan, Placement(up or "z", units or "m"), frame)
    if not up and frame == "room" and (up := evident_up(scene.xyz)):
        notes.append(f"is taken to have {up} up, by its floor; --up overrides that")
        scene, placement = place(name, scan, Placement(up, units or "m"), frame)
    is_room = frame == "room"
    if doubt := frame_doubt(scene, scale=not units, up=is_room and not up, is_room=is_room):
        raise DataError(f"{name} {doubt}")
    return replace(scene, notes=(*notes, *scene.notes)), placement


def _distinct_sample(xyz: Floats) -> Floats:
    sample = thinned(xyz, 20_000)
    return sample[np.unique(sample @ [1, np.pi, np.e], return_index=True)[1]]


def place(
    name: str, scan: Scan, stated: Placement, frame: Frame, labels: Labels | None = None
) -> tuple[Scene, Placement]:
    """Level a scan of rooms by its floor, centre it, and drop what would mislead a network.

    `stated` gives the scan's up axis and units. A camera's view takes only those.
    """
    if frame == "camera":
        return stated.scene(name, scan, labels), stated
    sample = stated.move(thinned(scan.xyz, 300_000))
    # Missed returns, which are all written as one point, count once from here on.
    rows, counts = one_per_cell(sample - np.median(sample, 0) + _OFF_GRID, _SPACING)
    sample = sample[rows]
    if scale_doubt(sample):  # no length below would mean anything
        placement = stated.into(frame, scan.xyz)
        return placement.scene(name, scan, labels), placement

    middle = np.median(sample, 0)
    sample = sample - middle
    clusters = clusters_of(sample + _OFF_GRID)
    sizes = np.bincount(clusters, counts.clip(max=np.median(counts)))
    is_main = sizes[clusters] >= _SMALL_CLUSTER * sizes.max()
    is_solid = is_main & (counts > _FAINT * np.median(counts[is_main]))
    level: Floats = np.eye(3)
    notes = []
    if floors := find_floors(sample[is_solid]):
        if (tilt := math.degrees(math.acos(min(1, floors.up[2])))) > _LEVEL:
            level = levelling_matrix(floors.up)
        if tilt > 2:
            notes.append(f"is tilted by {tilt:.1f} degrees, and was levelled by its floor")
        sample, (floor, *upper) = sample @ level.T, floors.heights
    else:
        floor, upper = trimmed_bounds(sample[is_solid])[0][2], []
        notes.append("shows no floor, so its lowest points are taken for one")
    if upper:
        notes.append(f"has {1 + len(upper)} storeys")

    # A small cluster that has a floor is a room. Others were seen through a window or in a mirror.
    floor_areas = _SPACING**2 * np.bincount(clusters, np.abs(sample[:, 2] - floor) < _SPACING)
    main = sample[is_main | (floor_areas[clusters] > _LEAST_FLOOR)]
    low, high = main.min(0) - _MARGIN, main.max(0) + _MARGIN
    if floors:
        low[2] = floor - _SAG
    origin = floor_middle(main[main[:, 2] >= low[2]], floor)
    placement = replace(stated, level=level, shift=-level @ middle - origin)
    scene = placement.scene(name, scan, labels)
    scene = replace(scene, storeys=tuple(height - floor for height in upper), notes=tuple(notes))
    return _evened(_within(scene, low - origin, high - origin)), placement


def _within(scene: Scene, low: Floats, high: Floats) -> Scene:
    keep = np.ones(len(scene.xyz), bool)
    for column, start, end in zip(scene.xyz.T, low.tolist(), high.tolist(), strict=True):
        keep &= (column >= start) & (column <= end)
    return _kept(scene, keep, "under its floor or far from its rooms")


def _evened(scene: Scene) -> Scene:
    return _kept(scene, evened(scene.xyz), "too many in its densest parts")


def _kept(scene: Scene, keep: np.ndarray, where: str) -> Scene:
    if keep.all():
        return scene
    note = f"has {np.count_nonzero(~keep):,} points {where}, which are left out"
    return replace(scene.with_points(np.flatnonzero(keep)), notes=(*scene.notes, note))


def as_room(entry: Entry) -> Scene:
    """Load a benchmark's camera view as a scan like any other, for a model of rooms."""
    view = entry.load()
    scan, labels = Scan(view.xyz, view.rgb), Labels(view.boxes, view.names)
    return place(view.name, scan, Placement(), "room", labels)[0]


def frame_doubt(
    scene: Scene, *, scale: bool = True, up: bool = True, is_room: bool = True
) -> str | None:
    """The first doubt of those asked for. The scale comes first, since the other relies on it."""
    if scale and (doubt := scale_doubt(scene.xyz) or (is_room and feet_doubt(scene.xyz))):
        return doubt
    return up_doubt(scene.xyz) if up else None


def require_plausible(
    scene: Scene, source: str, data: Dataset, stated: FileSettings, with_up: bool = True
) -> None:
    """Stop on an own scan whose scale or up axis looks wrong, unless the user has stated it."""
    if data.benchmark:
        return
    with_up = with_up and data.frame == "room" and not stated.up
    if doubt := frame_doubt(
        scene, scale=not stated.units, up=with_up, is_room=data.frame == "room"
    ):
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
