"""How soon a small model is good, alone and on a busy machine."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import Row

_TRAIN = sys.executable, "-m", "dest3d", "train", "--preset=dest_tiny"
_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_ROOMS = {"default rooms": [], "simulated scans": ["--rooms.simulated"]}
_TIMES = "100s", "5m"


def _metrics(*options: str) -> dict:
    """Of a run in a process of its own, as a user starts it."""
    with tempfile.TemporaryDirectory() as out:
        subprocess.run([*_TRAIN, *options, "--out", out], check=True, **_QUIET)
        return json.loads(Path(out, "metrics.json").read_text())


def accuracy(device: str) -> Iterator[Row]:
    """A run's schedule is fitted to its time, so each time takes a run of its own."""
    for rooms, options in _ROOMS.items():
        short, long = (_metrics(*options, "--device", device, "--max-time", t) for t in _TIMES)
        for key in ("mAP25", "mAP50"):
            name = f"1 - {key} after {_TIMES[0]}, dest_tiny, {rooms}"
            yield Row(name, 1 - short[key], None, f"after {_TIMES[1]}", 1 - long[key], None, "")


@contextmanager
def _running(command: Sequence[str]) -> Iterator[None]:
    with subprocess.Popen(command, **_QUIET) as process:
        try:
            yield
        finally:
            process.kill()


def sharing(_: str) -> Iterator[Row]:
    options = "--device=cpu", "--rooms.train=16", "--rooms.val=1"
    alone = _metrics(*options, "--steps=200")["seconds"]
    with tempfile.TemporaryDirectory() as out:
        others = {
            "a busy core": ([sys.executable, "-c", "while True: pass"], 1.6),
            "a second run": ([*_TRAIN, *options, "--max-time=1h", "--out", out], 2),
        }
        for other, (command, target) in others.items():
            with _running(command):
                seconds = _metrics(*options, "--steps=200")["seconds"]
            name = f"200 steps of dest_tiny beside {other}"
            yield Row(name, seconds, None, "alone", alone, target, "s")
