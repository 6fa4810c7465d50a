"""What a run says of itself: at its start, in its config and in its metrics."""

import platform
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from dest3d.config.job import Job
from dest3d.config.presets import PRESETS
from dest3d.config.serialization import differences
from dest3d.config.settings import LENGTHS, Settings
from dest3d.evaluation.scoring import Evaluation
from dest3d.model.detector import Detector
from dest3d.training.batches import Batches
from dest3d.training.history import History
from dest3d.training.monitor import Monitor
from detdata import Dataset

_PACKAGES = "dest3d detdata detheads issm pcbackbones pcserialize torch lightning numba numpy"
_KERNELS = {"cpu": "Numba", "cuda": "Triton"}
# These differ from a preset's values without changing its recipe.
_NO_DEPARTURES = (
    *("seed", "rooms.", "checkpointing is False", "accumulate is 1,"),
    *("inputs.tile", "inputs.align", "inputs.ceiling"),
)


def departures(job: Job, batches: Batches, on_gpu: bool) -> list[str]:
    """Every way in which the run is not its preset's recipe."""
    preset = PRESETS[job.preset].settings
    if job.preset == "finetune":  # its network is that of the model that it starts from
        preset = replace(preset, **vars(job.model))
    lines = differences(replace(job, **{name: getattr(preset, name) for name in LENGTHS}), preset)
    if _length(job) != _length(preset):
        lines.insert(0, f"the run lasts {_length(job)}, not {_length(preset)}")
    settled = differences(batches.card.settings.inputs, job.inputs)
    lines += [
        f"inputs.{line}, to suit the data" for line in settled if not line.startswith("color is")
    ]
    if (size := batches.stream.batch_size) != job.batch_size:
        lines.append(f"the batch size is {size}, to suit the data and the processes")
    if job.sync_batchnorm and batches.processes > 1 and not on_gpu:
        lines.append("BatchNorm is not synchronised, which needs GPUs")
    return [line for line in lines if not line.startswith(_NO_DEPARTURES)]


def _length(settings: Settings) -> str:
    counts = {"epoch": settings.epochs, "step": settings.steps}
    limits = [f"1 {unit}" if n == 1 else f"{n:,} {unit}s" for unit, n in counts.items() if n]
    return " or ".join(filter(None, [*limits, settings.max_time])) or "as long as its data needs"


def kernels(device: str, processes: int, backends: Sequence[str]) -> str:
    names = " and ".join([_KERNELS.get(device, "PyTorch"), *backends])
    return f"{names} kernels on {device}" + (f", in {processes} processes" if processes > 1 else "")


def introduce(
    monitor: Monitor, job: Job, data: Dataset, detector: Detector, kernels: str, notes: list[str]
) -> None:
    parameters = sum(parameter.numel() for parameter in detector.network.parameters())
    boxes = "rotated" if detector.card.settings.rotated else "upright"
    monitor.say(f"{job.preset}: {parameters:,} parameters, with {kernels}")
    monitor.say(
        f"Data: {data.description}; {len(data.train)} to train on, {len(data.val)} to validate on, "
        f"{len(detector.classes)} classes, {boxes} boxes"
    )
    for note in data.notes:
        monitor.warn(f"  {note}")
    for note in notes:
        monitor.say(f"  {note}")


def record(data: dict[str, Any], kernels: str, departures: list[str]) -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES.split()}
    return {"versions": versions, "kernels": kernels, **data, "departures": departures}


def metrics(best: Evaluation, history: History, data: Dataset) -> dict[str, Any]:
    return best.plain() | {
        "data": data.description,
        "best": asdict(history.best),
        "last": asdict(history.validations[-1]),
        "validations": [asdict(validation) for validation in history.validations],
        "seconds": round(history.seconds, 1),
    }
