"""A whole run: from a job to a full run folder."""

import json
import os
from dataclasses import replace
from typing import NamedTuple

import torch
from lightning import Trainer

from dest3d.model.detector import Detector
from dest3d.errors import UsageError
from dest3d.evaluation.scoring import Evaluation, evaluate
from dest3d.config.hardware import Hardware, require_precision
from dest3d.cli.process import quiet_lightning
from dest3d.training.report import report
from dest3d.evaluation.splits import unseen_entries
from dest3d.training import account
from dest3d.training.batches import Batches
from dest3d.training.card import card_for
from dest3d.training.checkpoint import CheckpointIO
from dest3d.training.data import open_data
from dest3d.training.folder import RunFolder
from dest3d.training.history import History
from dest3d.config.job import Job, read_yaml, write_config
from dest3d.training.memory import explaining_memory, fit_into_memory
from dest3d.training.module import Training
from dest3d.training.recomputing import recomputing
from dest3d.training.supervisor import Supervisor
from dest3d.model.transfer import init_backbone_from, init_from
from detdata import Dataset
from detdata.files import write_text

_KERNELS = {"cpu": "Numba", "cuda": "Triton"}


class Outcome(NamedTuple):
    history: History
    best: Evaluation | None
    """None if a signal stopped the run."""
    signal: int
    is_first_process: bool


def train(job: Job, folder: RunFolder, hardware: Hardware, resume: bool = False) -> Outcome:
    data = open_data(job)
    if resume and read_yaml(folder.config).get("record", {}).get("data") != data.fingerprint():
        raise UsageError(
            f"The scans or labels have changed since {folder.path} began. "
            "Start a new run, with --init"
        )
    checkpoint = folder.checkpoint if resume and folder.checkpoint.exists() else None
    torch.manual_seed(job.seed)
    detector = Detector(card_for(job, data))
    val, remarks = unseen_entries(data.val, detector.card)
    fingerprint, data = data.fingerprint(), replace(data, val=val)
    notes = [*data.notes, *remarks, *([] if checkpoint else _start_from_models(job, detector))]

    supervisor = Supervisor(detector, data.val, folder)
    trainer = _trainer(job, hardware, supervisor)
    device, processes, first = (
        trainer.strategy.root_device,
        trainer.world_size,
        trainer.is_global_zero,
    )
    on_gpu, size = device.type == "cuda", _batch_size(job, data, processes)
    batches = Batches(data.train, job, detector.card, size, trainer.global_rank, processes, on_gpu)
    with explaining_memory():
        job = fit_into_memory(job, detector.network, batches, device, hardware.devices)

    departures = account.departures(job, batches, on_gpu)
    notes += [f"Unlike the preset, {line}" for line in departures]
    if first:
        names = " and ".join([_KERNELS.get(device.type, "PyTorch"), *hardware.backends])
        kernels = f"{names} kernels on {device.type}" + f", in {processes} processes" * (
            processes > 1
        )
        account.introduce(job, data, detector, kernels, notes)
        write_config(folder.config, job, account.record(data, fingerprint, kernels, departures))

    workers = min(4, os.cpu_count() or 1) * on_gpu if hardware.workers is None else hardware.workers
    training = Training(detector.network, job, batches, workers)
    with recomputing(detector.network, bool(job.checkpointing)), explaining_memory():
        trainer.fit(training, ckpt_path=checkpoint, weights_only=True)
    history = training.history
    if training.schedule.progress(history) < 1:
        return Outcome(history, None, supervisor.signal, first)

    folder = trainer.strategy.broadcast(folder)
    detector = Detector.load(folder.model, device)
    best = supervisor.best or evaluate(detector, data.val)
    if first:
        title = f"{job.preset} on {data.description}"
        write_text(folder.report, report(title, notes, history, best, detector, data.val))
        write_text(folder.metrics, json.dumps(account.metrics(best, history, data), indent=1))
    trainer.strategy.barrier()  # a process that exits in the midst of an exchange aborts
    return Outcome(history, best, 0, first)


def _start_from_models(job: Job, detector: Detector) -> list[str]:
    notes = init_from(detector, job.init) if job.init else []
    return notes + (init_backbone_from(detector, job.init_backbone) if job.init_backbone else [])


def _trainer(job: Job, hardware: Hardware, supervisor: Supervisor) -> Trainer:
    quiet_lightning()
    accelerator, shared = (
        hardware.accelerator(hardware.devices),
        hardware.devices * hardware.nodes > 1,
    )
    require_precision(job.precision, accelerator)
    leaves_some_out = job.backbone.kind == "3detr" and job.backbone.detach
    ddp = "ddp_find_unused_parameters_true" if leaves_some_out else "ddp"
    return Trainer(
        accelerator=accelerator,
        devices=hardware.devices,
        num_nodes=hardware.nodes,
        strategy=ddp if shared else "auto",
        sync_batchnorm=job.sync_batchnorm and shared and accelerator == "cuda",
        max_epochs=1,
        callbacks=[supervisor],
        plugins=[CheckpointIO()],
        use_distributed_sampler=False,
        logger=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )


def _batch_size(job: Job, data: Dataset, processes: int) -> int:
    """The recipe's, unless there are fewer scenes than that. Every process needs an equal share."""
    if job.batch_size % processes and job.batch_size > processes:
        raise UsageError(
            f"--batch-size {job.batch_size} must be a multiple of the {processes} processes"
        )
    return max(1, min(job.batch_size, len(data.train)) // processes) * processes
