"""From a scene to a network's input. Training, evaluation and prediction all come this way."""

import numpy as np

from detdata.augmentation import sample_points
from detdata.cleaning import without_ceiling
from detdata.files import DataError
from detdata.orientation import surface_directions
from detdata.placing import without_strays
from detdata.records import Floats, Scene
from detdata.settings import InputSettings

MAX_POINTS = 600_000
"""Of one room, where a model takes all points. It bounds the memory for very dense scans."""

_SCANNET_MEAN = np.array([109.8, 97.2, 83.8], np.float32)


def to_cloud(scene: Scene, settings: InputSettings) -> Floats:
    """(N, 3 + features) float32: each point's position in metres, then its features."""
    columns = [scene.xyz.T]  # NumPy is slow along rows of three
    if settings.xyz:
        columns.append(scene.xyz.T)
    if settings.color and scene.rgb is None:
        if settings.needs_color:
            raise DataError(
                f"{scene.name} has no colour, and this model needs it. Export the scan with "
                "colour, or train a model with --inputs.color False"
            )
        columns.append(np.zeros_like(scene.xyz.T))
    elif settings.color and scene.rgb is not None:
        rgb, scannet = np.ascontiguousarray(scene.rgb.T), settings.color_norm == "scannet"
        columns.append((rgb * 255 - _SCANNET_MEAN[:, None]) / 256 if scannet else rgb - 0.5)
    if settings.height:
        columns.append(_heights(scene))
    if settings.shape:
        height = _heights(scene)
        columns += [height, np.ones_like(height), 3 * surface_directions(scene.xyz).T]
    return np.stack([c for part in columns for c in part], 1, dtype=np.float32)


def _heights(scene: Scene) -> Floats:
    """(1, N), in metres. The floor is a low percentile, since a few points may lie under it."""
    return scene.xyz[None, :, 2] - np.percentile(scene.xyz[:, 2], 0.99)


def visible(scene: Scene, settings: InputSettings) -> Scene:
    """Without far strays, and without its ceiling if the network does not see those."""
    scene = without_strays(scene)
    is_cut = settings.ceiling is False and settings.frame == "room"
    return without_ceiling(scene) if is_cut else scene


def evaluation_sample(scene: Scene, settings: InputSettings, seed: int) -> Scene:
    """The draw depends on the scene and the seed alone: not on its name, batch or process."""
    scene = visible(scene, settings)
    count = settings.eval_points or min(len(scene.xyz), MAX_POINTS)
    if settings.eval_points is None and count == len(scene.xyz):
        return scene
    return sample_points(scene, count, np.random.default_rng([seed, len(scene.xyz)]))
