"""From the points that a sensor saw to a scan: light, blur, noise, drift and holes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detdata.records import Floats
from detdata.simulator.pieces import Group
from detdata.simulator.surfaces import BLUE, NX, NZ, PIECE, RED, Z, jit


class Scanned(NamedTuple):
    xyz: Floats
    rgb: Floats
    pieces: NDArray[np.int64]
    """The piece that each point lies on."""


def fuse(
    points: Floats, exposures: Floats, pieces: Group, roughness: float, rng: np.random.Generator
) -> Scanned:
    """Give clean points the defects of a real scan.

    Args:
        points: the rows of `surface_points` that were seen.
        exposures: (N,), how bright each one's image is.
        roughness: 1 for a depth camera, up to 2 for a phone, and near 0 for a laser.
    """
    columns = np.ascontiguousarray(points.T)  # NumPy is slow along short rows
    xyz, normals, albedo = columns[: Z + 1], columns[NX : NZ + 1], columns[RED : BLUE + 1]
    owners = columns[PIECE].astype(np.int64)
    looks = np.array([(piece.rumple, piece.pattern, piece.gaps) for piece in pieces], np.float32)
    rumple, pattern, gaps = looks.T.take(owners, 1)
    fine, medium = _waves(xyz, 0.06, 0.25, 5, rng), _waves(xyz, 0.2, 0.7, 3, rng)
    broad = _waves(xyz, 2, 7, 5, rng)

    light = _light(xyz, normals, rng) * exposures * np.exp(rng.uniform(0.03, 0.2) * broad[3])
    pattern = pattern * rng.uniform(0.3, 1.4)
    rgb = albedo * (1 + pattern * (0.8 * fine[0] + 0.6 * medium[0] + 0.35 * fine[1:4])) * light
    # Images are never quite registered with the depths, so colours bleed over edges.
    smeared = xyz + rng.uniform(0, 0.025) * fine[1:4]
    bleeding = (rng.uniform(0.3, 0.9) + 0.2 * medium[1]).clip(0, 1)
    rgb += (_cell_means(smeared, rgb, rng.uniform(0.03, 0.11)) - rgb) * bleeding
    rgb += rng.uniform(0, 0.05) * (fine[2] * medium[2] + 0.5 * medium[0] + 0.25 * fine[:3])

    swell, bumps, grain, drift = (
        roughness * rng.uniform([0, 1, 0.5, 2], [10, 4, 3, 18]) / 1e3
    ).tolist()
    blur = 0.05 * max(1, roughness)
    rounded = ((_cell_means(xyz, xyz, blur) - xyz) * normals).sum(0) * min(1, roughness) * 0.7
    noise = grain * rng.standard_normal(len(owners), np.float32)
    xyz = xyz + normals * (
        swell + rounded + (bumps + rumple / 3) * fine[4] + rumple * medium[1] + noise
    )
    xyz += drift * broad[:3]
    if roughness >= 1:
        xyz = _bowed(xyz, rng)

    # Dark surfaces give the weakest echoes.
    gaps = (
        gaps + roughness * rng.uniform(0, 0.25) * (albedo.max(0) < 0.13) + rng.uniform(-0.04, 0.03)
    )
    kept = np.flatnonzero(0.5 + 0.3 * medium[2] + 0.08 * fine[0] > 1.2 * gaps - 0.3 * (gaps < 0.03))
    if rng.random() < 0.8:  # as meshing does, drop specks
        cells, _ = _cells(xyz.take(kept, 1), 0.17, 0.17)
        kept = kept[np.bincount(cells)[cells] > 2]
    rgb = _developed(rgb.take(kept, 1), rng)
    return Scanned(xyz.take(kept, 1).T.copy(), rgb.T.copy(), owners[kept])


def _waves(
    xyz: Floats, shortest: float, longest: float, count: int, rng: np.random.Generator
) -> Floats:
    """(count, N): smooth random fields of about unit variance, with these wavelengths."""
    directions = rng.standard_normal((10, 3))
    lengths = np.linalg.norm(directions, axis=1) * rng.uniform(shortest, longest, 10)
    phases = (math.tau * directions / lengths[:, None]).astype(np.float32) @ xyz
    phases += math.tau * rng.random((10, 1), np.float32)
    return 0.45 * rng.standard_normal((count, 10), np.float32) @ np.sin(phases, phases)


def _bowed(xyz: Floats, rng: np.random.Generator) -> Floats:
    """A hand-held scan's poses drift, which bends its floor and leans its walls with it."""
    (a, b), c = rng.normal(0.4, 1, 2), rng.normal(0, 0.5)
    curvature = 0.012 * rng.random() ** 2 * np.array([[a, c], [c, b]], np.float32)
    slopes = curvature @ xyz[:2]
    return np.vstack([xyz[:2] - slopes * xyz[2], xyz[2] + (slopes * xyz[:2]).sum(0) / 2])


def _light(xyz: Floats, normals: Floats, rng: np.random.Generator) -> Floats:
    """(N,): a lamp overhead, daylight from one side, and shade under whatever faces up."""
    lamp = np.array([[rng.normal(0, 1)], [rng.normal(0, 1)], [2.6]], np.float32) - xyz
    overhead = ((lamp * normals).sum(0) / np.sqrt((lamp * lamp).sum(0) + 0.1)).clip(0, None)
    daylight = rng.normal(0, 0.09, 3).astype(np.float32) @ normals
    direct, shade = rng.uniform(0.15, 0.55), rng.uniform(0.1, 0.55)
    return (1 - direct + 1.3 * direct * overhead + daylight) * (1 - shade * _covered(xyz, normals))


def _developed(rgb: Floats, rng: np.random.Generator) -> Floats:
    """As a camera would: with its own exposure, white balance, saturation and gamma."""
    grey, warmth = rgb.mean(0), rng.normal(0.05, 0.07)
    rgb = grey + (rgb - grey) * rng.uniform(0.6, 1.2)
    balance = np.array([1 + warmth, 1 + rng.normal(0, 0.02), 1 - 1.3 * warmth], np.float32)
    gain = (rng.triangular(0.2, 0.45, 0.75) / max(0.05, float(grey.mean()))) ** 0.7
    return (rgb * balance[:, None] * np.float32(gain)).clip(1e-3, 1) ** rng.uniform(0.85, 1.3)


@jit
def _slot(x: float, y: float, z: float, keys: NDArray[np.int64]) -> int:
    """A cell's place in a hash table, whose length is a power of two."""
    key = (int(x + 4096) << 32 | int(y + 4096) << 16 | int(z + 4096)) + 1
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(keys) - 1)
    while keys[slot] != 0 and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    keys[slot] = key
    return slot


@jit
def _cells(xyz: Floats, side: float, height: float) -> tuple[NDArray[np.int64], int]:
    """Each point's cell, and a bound on those numbers."""
    keys = np.zeros(2 << int(math.log2(xyz.shape[1] + 1) + 0.5), np.int64)
    slots = np.empty(xyz.shape[1], np.int64)
    for i in range(len(slots)):
        slots[i] = _slot(
            xyz[0, i] / side + 0.37, xyz[1, i] / side + 0.37, xyz[2, i] / height + 0.37, keys
        )
    return slots, len(keys)


@jit
def _cell_means(xyz: Floats, values: Floats, side: float) -> Floats:
    """(3, N): the mean of the values in each point's cell."""
    slots, size = _cells(xyz, side, side)
    sums, means = np.zeros((size, 4), np.float32), np.empty_like(values)
    for i, slot in enumerate(slots):
        sums[slot, 3] += 1
        for channel in range(3):
            sums[slot, channel] += values[channel, i]
    for i, slot in enumerate(slots):
        for channel in range(3):
            means[channel, i] = sums[slot, channel] / sums[slot, 3]
    return means


@jit
def _covered(xyz: Floats, normals: Floats) -> Floats:
    """(N,), from 0 to 1: whether a point lies below a surface that faces up."""
    slots, size = _cells(xyz, 0.12, 100.0)
    tops, covered = np.zeros(size, np.float32), np.empty(len(slots), np.float32)
    for i, slot in enumerate(slots):
        if normals[2, i] > 0.7 and xyz[2, i] < 1.3:
            tops[slot] = max(tops[slot], xyz[2, i])
    for i, slot in enumerate(slots):
        covered[i] = min(1, max(0, 4 * (tops[slot] - xyz[2, i] - 0.05)))
    return covered
