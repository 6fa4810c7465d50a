"""Around the network: reading, loading and scoring. Each runs on one thread."""

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

import detdata
import detheads
from benchmarks import peers
from benchmarks.detectors import HEADLINE, Subject
from benchmarks.inputs import room
from benchmarks.measure import Row, compare, milliseconds, threads

SCENES, PROPOSALS, CLASSES = 312, 256, 18
_PEER_SCENES = 6


def _scored_scene(index: int):
    """Proposals as a half-trained model makes them: most near a true box, the rest anywhere."""
    scene = detdata.generate_room(index % 8, detdata.RoomSettings(points=40_000, rotated=True))
    truth, points = torch.from_numpy(scene.boxes), torch.from_numpy(scene.xyz)
    labels, own = torch.randint(CLASSES, (len(truth),)), torch.randint(len(truth), (PROPOSALS,))
    boxes = truth[own] + 0.1 * torch.randn(PROPOSALS, 7)
    boxes[::4, :3] = points[torch.randint(len(points), (PROPOSALS // 4,))] + torch.tensor(
        [0, 0, 0.3]
    )
    boxes[:, 3:6].abs_()
    logits = torch.randn(PROPOSALS, CLASSES) + 3 * torch.eye(CLASSES)[labels[own]]
    proposals = detheads.Proposals(boxes, torch.rand(PROPOSALS), logits.softmax(1))
    return proposals, points, truth, labels


def scoring(_: str) -> Iterator[Row]:
    some, settings = list(map(_scored_scene, range(24))), detheads.PostprocessSettings(min_points=5)

    def ours():
        hits = []
        for proposals, points, boxes, labels in some * (SCENES // len(some)):
            keep = detheads.survivors(proposals, points, settings)
            found = detheads.for_every_class(proposals.where(keep))
            hits.append(detheads.judge_scene(found, boxes, labels))
        detheads.average_precision(hits, CLASSES)

    with threads(1), contextlib.redirect_stdout(io.StringIO()):
        theirs = peers.votenet_evaluator(some[:_PEER_SCENES])
        theirs = theirs and milliseconds(theirs)[0] * SCENES / _PEER_SCENES
        against = f"VoteNet's evaluator, from {_PEER_SCENES} scenes"
        row = compare(f"NMS and mAP, {SCENES} scenes", ours, against, theirs, 0.01)
    yield row


def loading(_: str) -> Iterator[Row]:
    """From VoteNet's ScanNet files, which are read anew each time, to a network's input."""
    for preset in HEADLINE:
        subject = Subject(preset, "cpu")
        with tempfile.TemporaryDirectory() as folder, threads(1):
            _write_votenet(Path(folder), "scene0000_00")
            batches, steps = subject.batches, count()
            batches.stream.entries = detdata.open_dataset(Path(folder)).train

            def load(batches=batches, steps=steps):
                batches.stream._cache.clear()
                return batches[next(steps)].clouds

            row = compare(
                f"load and augment a scene, {preset}", load, "150 a second", 1000 / 150, 1
            )
        yield row


def _write_votenet(folder: Path, name: str) -> None:
    scene, chair = room(50_000), 5
    arrays = {
        "vert": np.hstack([scene.xyz, 255 * scene.rgb]),
        "bbox": np.column_stack([scene.boxes[:, :6], np.full(len(scene.boxes), chair)]),
        "ins_label": (scene.owners + 1).astype(np.uint32),
        "sem_label": np.where(scene.owners < 0, 1, chair).astype(np.uint32),
    }
    for kind, array in arrays.items():
        np.save(folder / f"{name}_{kind}.npy", array)


def readers(_: str) -> Iterator[Row]:
    """The real scans in DEST3D_SAMPLES come last."""
    with tempfile.TemporaryDirectory() as folder:
        for points in (2_000, 2_000_000):
            for path in _every_format(Path(folder), room(points)):
                yield compare(
                    f"read {path.name}, {points:,} points", partial(detdata.read_scan, path)
                )
    samples = Path(os.environ.get("DEST3D_SAMPLES", folder), "formats")
    for path in sorted(samples.glob("*")):
        if path.stat().st_size > 1e6:
            yield compare(f"read {path.name}", partial(detdata.read_scan, path))


def _every_format(folder: Path, scene: detdata.Scene) -> Iterator[Path]:
    import laspy
    from pypcd4 import PointCloud

    table = np.hstack([scene.xyz, np.rint(255 * scene.rgb)])
    detdata.write_ply(folder / "scan.ply", detdata.Scan(scene.xyz, scene.rgb))
    np.save(folder / "scan.npy", table)
    table.tofile(folder / "scan.bin")
    np.savetxt(folder / "scan.csv", table, "%.6g", ",", header="x,y,z,r,g,b", comments="")
    np.savetxt(folder / "scan.xyz", table, "%.6g")
    PointCloud.from_xyz_points(scene.xyz).save(folder / "scan.pcd")
    survey = laspy.create(point_format=2)
    survey.header.scales = [0.001] * 3
    survey.x, survey.y, survey.z = scene.xyz.T
    survey.red, survey.green, survey.blue = table[:, 3:].T.astype(np.uint16) * 257
    for suffix in ("las", "laz"):
        survey.write(folder / f"scan.{suffix}")
    yield from sorted(folder.iterdir())
