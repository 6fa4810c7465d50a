"""Generated rooms: labelled data that needs no download."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from detdata.frames import Placement
from detdata.geometry import hulls, turn_matrix
from detdata.records import Dataset, Entry, Labels, Scan, Scene
from detdata.rooms.furniture import CLASSES
from detdata.rooms.layout import Room, furnish
from detdata.rooms.scanner import scan_view, scan_whole, standpoint
from detdata.settings import RoomSettings

_VISIBLE = 0.0008
"""The share of a scan's points that an object needs to get a label."""
_CAMERA_VISIBLE = 0.004


def generated_rooms(settings: RoomSettings = RoomSettings()) -> Dataset:
    """Rooms are scanned when they are first loaded. An entry lists hidden furniture too."""
    if settings.simulated:
        from detdata.simulator import simulated_rooms  # which builds on this package

        return simulated_rooms(settings)

    def entry(index: int) -> Entry:
        name, labels = _name(index), _labels(_furnished(index, settings))
        boxes = labels.boxes if settings.rotated else hulls(labels.boxes)
        return Entry(name, name, boxes, labels.names, partial(_cached_room, index, settings))

    # Validation rooms are numbered apart, so they stay the same however many are trained on.
    train, val = map(entry, range(settings.train)), map(entry, range(-1, -1 - settings.val, -1))
    return Dataset("generated rooms", CLASSES, list(train), list(val), settings.view)


def generate_room(index: int, settings: RoomSettings = RoomSettings()) -> Scene:
    """The same index and settings always give the same room."""
    room = _furnished(index, settings)
    rng = room.rng
    if settings.view == "room":
        hits = scan_whole(room, settings.points)
        placement = Placement(yaw=rng.uniform(-np.pi, np.pi) * settings.rotated).into(
            "room", hits.xyz
        )
    else:
        eye = max((standpoint(room) for _ in range(3)), key=lambda place: np.hypot(*place[:2]))
        yaw = np.arctan2(eye[0], -eye[1]) + rng.normal(0, 0.2)  # across the room
        hits = scan_view(room, eye, yaw, settings.points)
        turn = -yaw if settings.rotated else -np.round(yaw / (np.pi / 2)) * np.pi / 2
        placement = Placement(yaw=turn, shift=-turn_matrix(turn) @ eye)

    scene = placement.scene(
        _name(index), Scan(hits.xyz, hits.rgb.astype(np.float32)), _labels(room)
    )
    labelled = np.array([piece.name in CLASSES for piece in room.pieces] + [False])
    owners = np.where(labelled, labelled.cumsum() - 1, -1)[hits.pieces]
    scene = replace(
        scene,
        boxes=scene.boxes if settings.rotated else hulls(scene.boxes),
        owners=owners,
        is_room=True,
    )
    share = np.bincount(owners + 1, minlength=len(scene.boxes) + 1)[1:] / len(owners)
    return scene.with_boxes(share >= (_VISIBLE if settings.view == "room" else _CAMERA_VISIBLE))


@lru_cache(maxsize=1024)
def _cached_room(index: int, settings: RoomSettings) -> Scene:
    return generate_room(index, settings)


def _name(index: int) -> str:
    return f"room{index:04}" if index >= 0 else f"val{-index:04}"


def _furnished(index: int, settings: RoomSettings) -> Room:
    return furnish(np.random.default_rng([settings.seed, abs(index), index < 0]), settings.rotated)


def _labels(room: Room) -> Labels:
    pieces = [piece for piece in room.pieces if piece.name in CLASSES]
    return Labels(np.array([piece.box for piece in pieces]), tuple(piece.name for piece in pieces))
