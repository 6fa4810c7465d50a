"""Random changes to a training scene. Each takes a generator, and leaves its input alone."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from detdata.geometry import hulls, turn_matrix, wrap
from detdata.records import Floats, Scene
from detdata.settings import AugmentSettings

_CROP_TRIES = 100


def augment(
    scene: Scene, settings: AugmentSettings, points: int, rotated: bool, rng: np.random.Generator
) -> Scene:
    """Crop, draw `points` points, flip, turn, tilt, shift and scale.

    Unless boxes are `rotated`, a turned box becomes the upright box around it.
    """
    if not settings.enabled:
        boxes = scene.boxes if rotated else hulls(scene.boxes)
        return replace(sample_points(scene, points, rng), boxes=boxes)
    if settings.crop is not None:
        scene = crop(scene, *settings.crop, settings.crop_points, rng)
    if settings.thinning:
        kept = 1 - settings.thinning * rng.random() ** 2
        scene = sample_points(scene, max(1, round(kept * points)), rng)
    scene = sample_points(scene, points, rng)

    mirror, yaws = np.ones(3), scene.boxes[:, 6].astype(np.float64)
    if "x" in settings.flips and rng.random() < 0.5:
        mirror[0], yaws = -1, np.pi - yaws
    if "y" in settings.flips and rng.random() < 0.5:
        mirror[1], yaws = -1, -yaws
    most = settings.turn if settings.turn_rotated is None or not rotated else settings.turn_rotated
    if rotated and settings.any_turn and rng.random() < settings.any_turn:
        most = 180
    turn = np.radians(rng.uniform(-most, most))
    if settings.quarter_turns:
        turn += rng.integers(2) * np.pi / 2
    shift, scale = rng.uniform(-settings.shift, settings.shift, 3), rng.uniform(*settings.scale)

    matrix = turn_matrix(turn) * mirror * scale
    if settings.tilt:
        angle = np.radians(settings.tilt) * rng.random() ** 2
        matrix = _tilt_matrix(angle, rng.uniform(0, 2 * np.pi)) @ matrix
    matrix = matrix.T.astype(np.float32)
    offset = (shift * scale).astype(np.float32)
    centres, sizes = scene.boxes[:, :3] @ matrix + offset, scene.boxes[:, 3:6] * scale
    boxes = np.column_stack([centres, sizes, wrap(yaws + turn)])
    boxes = (boxes if rotated else hulls(boxes)).astype(np.float32)
    return replace(scene, xyz=scene.xyz @ matrix + offset, boxes=boxes)


def _tilt_matrix(angle: float, towards: float) -> Floats:
    about_x = np.roll(turn_matrix(angle), 1, (0, 1))
    return turn_matrix(towards) @ about_x @ turn_matrix(-towards)


def sample_points(scene: Scene, count: int, rng: np.random.Generator) -> Scene:
    """Draw points in random order. If there are too few, all are taken, and some again."""
    available = len(scene.xyz)
    rows = rng.choice(available, min(count, available), replace=False)
    return scene.with_points(
        np.concatenate([rows, rng.integers(available, size=count - len(rows))])
    )


def crop(
    scene: Scene, least: float, aspect: float, min_points: int, rng: np.random.Generator
) -> Scene:
    """Cut out a random cuboid that keeps enough points and, if there are boxes, the centre of one.

    Boxes whose centre is within the kept points' bounds stay whole. If no try fits, nothing is cut.
    """
    if len(scene.xyz) < min_points:
        return scene
    columns = np.ascontiguousarray(scene.xyz.T)
    extent, centres = np.ptp(columns, axis=1), scene.boxes[:, :3]
    for _ in range(_CROP_TRIES):
        shares = rng.uniform(least, 1, 3)
        ordered = np.sort(shares)
        if (ordered[:-1] / ordered[1:]).max() < aspect:
            continue
        middle, half = scene.xyz[rng.integers(len(scene.xyz))], extent * shares / 2
        low, high = (middle - half).astype(np.float32), (middle + half).astype(np.float32)
        if (within := _within(columns, low, high, min_points)) is None:
            continue
        rows = np.flatnonzero(within)
        kept = columns.take(rows, 1)
        boxes = ((centres >= kept.min(1)) & (centres <= kept.max(1))).all(1)
        if boxes.any() or len(boxes) == 0:
            return scene.with_points(rows).with_boxes(boxes)
    return scene


def _within(columns: Floats, low: Floats, high: Floats, least: int) -> NDArray[np.bool_] | None:
    """Which of (3, N) points lie between two corners. None as soon as too few are left."""
    within = np.ones(columns.shape[1], bool)
    for column, start, end in zip(columns, low, high, strict=True):
        within &= column >= start
        within &= column <= end
        if np.count_nonzero(within) < least:
            return None
    return within
