"""How time and memory grow with the input, and shrink with threads."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import detdata
from benchmarks.detectors import HEADLINE, Subject
from benchmarks.inputs import SHAPES, room
from benchmarks.measure import Row, compare, forward, peak_megabytes, threads, with_backward
from benchmarks.operators import new_layer


def scaling(device: str) -> Iterator[Row]:
    M, *rest = SHAPES["S"]
    small, large = (with_backward(*new_layer(m, *rest, device)[:2]) for m in (M, 10 * M))
    row = compare("DEST layer with backward, S with 10 x the points", large, "S", small, 12)
    yield row
    if row.megabytes:
        yield Row(f"{row.name}: memory", row.megabytes, None, "S", peak_megabytes(small), 12, "MB")

    works = {}
    for shape in SHAPES:
        layer, wanted, _ = new_layer(*SHAPES[shape], device)
        works[f"DEST layer, {shape}"] = forward(layer)
        works[f"DEST layer with backward, {shape}"] = with_backward(layer, wanted)
    works |= {f"predict, {preset}": Subject(preset, device).predict for preset in HEADLINE}
    for name, work in works.items():
        yield compare(f"{name}, 2 threads", threads(2)(work), "1 thread", threads(1)(work), 1 / 1.6)


def sizes(device: str) -> Iterator[Row]:
    """Inputs that nothing was tuned to. Real scans come from DEST3D_SAMPLES."""
    for shape in [(63, 17, 2, 20, 64), (1025, 257, 8, 36, 2048), (5003, 777, 3, 50, 300)]:
        name = "DEST layer, M {}, K {}, {} heads of {}".format(*shape)
        yield compare(name, forward(new_layer(*shape, device)[0]))

    scans = {f"{points:,} points": room(points) for points in (2_000, 200_000, 2_000_000)}
    if samples := os.environ.get("DEST3D_SAMPLES"):
        scans["a ScanNet scan"] = (
            detdata.open_dataset(Path(samples, "scannet_votenet")).train[0].load()
        )
    for preset in ("dest_tiny", *HEADLINE):
        detector = Subject(preset, device).detector
        for name, scene in scans.items():
            scan = detdata.Scan(scene.xyz, scene.rgb)
            yield compare(f"predict, {preset}, {name}", partial(detector.predict, scan))
