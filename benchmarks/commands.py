"""The command line and the imports, each from the start of a process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import psutil

import detdata
from benchmarks.detectors import Subject
from benchmarks.measure import Row, milliseconds

FIRST_NAMES = {
    "pcserialize": "serialize",
    "issm": "ISSMDecoderLayer",
    "pcbackbones": "PointNet",
    "detheads": "box_iou",
    "detdata": "read_scan",
    "dest3d": "Detector",
}


def _process(name: str, *arguments: object, limit: float | None = None) -> Row:
    """`{run}` in an argument counts the runs."""
    runs, peak = count(), 0

    def run() -> None:
        nonlocal peak
        number = next(runs)
        words = [str(word).format(run=number) for word in arguments]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, *words], **quiet)
        while number == 0 and process.poll() is None:  # only in the warm-up, which it slows
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        if process.wait():
            raise RuntimeError(f"python {' '.join(words)} failed")

    (time,) = milliseconds(run)
    return Row(name, time, peak / 1e6, "a limit" if limit else "", limit, limit and 1)


def commands(_: str) -> Iterator[Row]:
    dest3d = "-m", "dest3d"
    for words in (["--help"], ["train", "--help"]):
        yield _process(" ".join(["dest3d", *words]), *dest3d, *words, limit=500)
    yield _process("import torch", "-c", "import torch")
    for package, name in FIRST_NAMES.items():
        yield _process(f"from {package} import {name}", "-c", f"from {package} import {name}")

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        data, model, out = folder / "data", folder / "model.safetensors", folder / "out{run}"
        for index in range(20):
            room = detdata.generate_room(index)
            stem = data / ("train" if index % 2 else "val") / room.name
            detdata.write_ply(stem.with_suffix(".ply"), detdata.Scan(room.xyz, room.rgb))
            detdata.write_labels(stem.with_suffix(".json"), detdata.Labels(room.boxes, room.names))
        scan = stem.with_suffix(".ply")
        yield _process("check, one scan", *dest3d, "check", scan)
        yield _process("check, 20 scans", *dest3d, "check", data)
        for preset in ("dest_vdetr", "dest_tiny"):
            Subject(preset, "cpu").detector.save(model)
            yield _process(
                f"predict, {preset}, one scan", *dest3d, "predict", model, scan, "--out", out
            )
        yield _process("eval, dest_tiny, 10 scans", *dest3d, "eval", model, "--data", data)
        if samples := os.environ.get("DEST3D_SAMPLES"):
            for source in ("scannet_raw", "sunrgbd_raw"):
                words = "prepare", Path(samples, source), "--out", f"{out}{source}"
                yield _process(f"prepare, the {source} sample", *dest3d, *words)
