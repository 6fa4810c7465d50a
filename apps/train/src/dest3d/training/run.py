"""A whole run: from a job to a full run folder."""

import json
import os
import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

import torch
from lightning import Trainer

from dest3d.console import say
from dest3d.detector import Detector
from dest3d.errors import UsageError
from dest3d.evaluation import Evaluation, evaluate
from dest3d.hardware import Hardware, quiet_lightning
from dest3d.presets import PRESETS
from dest3d.report import report
from dest3d.settings import differences
from dest3d.training.batches import Batches
from dest3d.training.checkpoint import CheckpointIO
from dest3d.training.data import card_for, fingerprint, open_data
from dest3d.training.folder import RunFolder
from dest3d.training.history import History
from dest3d.training.job import Job, read_yaml, write_config
from dest3d.training.memory import explaining_memory, fit_into_memory, recomputing
from dest3d.training.module import Training
from dest3d.training.supervisor import Supervisor
from dest3d.transfer import init_backbone_from, init_from
from detdata import Dataset
from detdata.files import write_text

_PACKAGES = "dest3d detdata detheads issm pcbackbones pcserialize torch lightning numba numpy"


class Outcome(NamedTuple):
    history: History
    best: Evaluation | None
    """None if a signal stopped the run."""
    signal: int
    is_first_process: bool


def train(job: Job, folder: RunFolder, hardware: Hardware, resume: bool = False) -> Outcome:
    data = open_data(job)
    if resume and read_yaml(folder.config)["record"]["data"] != fingerprint(data):
        raise UsageError(
            f"The scans or labels have changed since {folder.path} "
            "began. Start a new run, with --init"
        )
    checkpoint = folder.checkpoint if resume and folder.checkpoint.exists() else None
    torch.manual_seed(job.seed)
    detector = Detector(card_for(job, data))
    supervisor = Supervisor(detector, data.val, folder)
    trainer = _trainer(job, hardware, supervisor)
    first, on_gpu = trainer.is_global_zero, trainer.strategy.root_device.type == "cuda"

    batch_size = _batch_size(job, data, trainer.world_size)
    probe = Batches(data.train, job, detector.card, batch_size)
    job = fit_into_memory(
        job,
        detector.network,
        probe,
        trainer.world_size,
        trainer.strategy.root_device,
        hardware.devices,
    )
    departures = _departures(job, detector, batch_size, trainer)
    notes = [*data.notes, *(f"Unlike the preset, {line}" for line in departures)]
    if job.init and not checkpoint:
        notes += init_from(detector, job.init)
    if job.init_backbone and not checkpoint:
        notes += init_backbone_from(detector, job.init_backbone)
    if first:
        kernels = ", ".join(["Triton" if on_gpu else "Numba", *hardware.backends])
        _introduce(
            job,
            data,
            detector,
            f"{trainer.world_size} x {'GPU' if on_gpu else 'CPU'}",
            kernels,
            notes,
        )
        write_config(folder.config, job, _record(data, kernels, departures))

    batches = Batches(
        data.train, job, detector.card, batch_size, trainer.global_rank, trainer.world_size
    )
    workers = (
        hardware.workers if hardware.workers is not None else min(4, os.cpu_count() or 1) * on_gpu
    )
    training = Training(detector.network, batches, workers)
    with recomputing(detector.network, bool(job.checkpointing)), explaining_memory():
        trainer.fit(training, ckpt_path=checkpoint, weights_only=True)

    history = training.history
    if training.schedule.progress(history) < 1:
        return Outcome(history, None, supervisor.signal, first)
    folder, best = trainer.strategy.broadcast(folder), supervisor.best
    if first or best is None:
        detector = Detector.load(folder.model, trainer.strategy.root_device)
    best = best or evaluate(detector, data.val)
    if first:
        write_text(
            folder.report,
            report(f"{job.preset} on {data.description}", notes, history, best, detector, data.val),
        )
        write_text(folder.metrics, json.dumps(_metrics(best, history, data), indent=1) + "\n")
    trainer.strategy.barrier()  # a process that exits in the midst of an exchange aborts
    return Outcome(history, best, 0, first)


def _trainer(job: Job, hardware: Hardware, supervisor: Supervisor) -> Trainer:
    quiet_lightning()
    accelerator, processes = (
        hardware.accelerator(hardware.devices),
        hardware.devices * hardware.nodes,
    )
    return Trainer(
        accelerator=accelerator,
        devices=hardware.devices,
        num_nodes=hardware.nodes,
        strategy=_strategy(job) if processes > 1 else "auto",
        sync_batchnorm=job.sync_batchnorm and accelerator == "cuda" and processes > 1,
        max_epochs=1,
        callbacks=[supervisor],
        plugins=[CheckpointIO()],
        use_distributed_sampler=False,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _strategy(job: Job) -> str:
    leaves_some_out = job.backbone.kind == "3detr" and job.backbone.detach
    return "ddp_find_unused_parameters_true" if leaves_some_out else "ddp"


def _batch_size(job: Job, data: Dataset, processes: int) -> int:
    """The recipe's, unless there are fewer scenes than that. Every process needs an equal share."""
    if job.batch_size % processes and job.batch_size > processes:
        raise UsageError(
            f"--batch-size {job.batch_size} must be a multiple of the {processes} processes"
        )
    return max(1, min(job.batch_size, len(data.train)) // processes) * processes


def _departures(job: Job, detector: Detector, batch_size: int, trainer: Trainer) -> list[str]:
    lines = differences(job, PRESETS[job.preset].settings)
    if batch_size != job.batch_size:
        lines.append(f"a batch has {batch_size} scenes, to suit the data and the processes")
    if job.sync_batchnorm and trainer.world_size > 1 and trainer.strategy.root_device.type == "cpu":
        lines.append("BatchNorm is not synchronised, which needs GPUs")
    settled = differences(detector.card.settings.inputs, job.inputs)
    lines += [
        f"inputs.{line}, to suit the data"
        for line in settled
        if not line.startswith(("tile", "align", "color"))
    ]
    return [
        line
        for line in lines
        if not line.startswith(("seed", "rooms.", "checkpointing is False", "accumulate is 1,"))
    ]


def _introduce(
    job: Job, data: Dataset, detector: Detector, devices: str, kernels: str, notes: list[str]
) -> None:
    parameters = sum(parameter.numel() for parameter in detector.network.parameters())
    boxes = "rotated" if detector.card.settings.rotated else "upright"
    say(f"{job.preset}: {parameters:,} parameters, on {devices} with {kernels} kernels")
    say(
        f"Data: {data.description}; {len(data.train)} to train on, {len(data.val)} to validate on, "
        f"{len(data.classes)} classes, {boxes} boxes"
    )
    for note in notes:
        say(f"  {note}")


def _record(data: Dataset, kernels: str, departures: list[str]) -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {n: version(n) for n in _PACKAGES.split()}
    return {
        "versions": versions,
        "kernels": kernels,
        "data": fingerprint(data),
        "label_version": data.label_version,
        "departures": departures,
    }


def _metrics(best: Evaluation, history: History, data: Dataset) -> dict[str, Any]:
    return best.plain() | {
        "data": data.description,
        "best": asdict(history.best),
        "last": asdict(history.validations[-1]),
        "validations": [asdict(validation) for validation in history.validations],
        "seconds": round(history.seconds, 1),
    }
