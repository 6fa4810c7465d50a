"""A whole run: from settings and data to a full run folder."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from lightning.fabric import Fabric
from lightning.fabric.loggers import Logger
from lightning.fabric.plugins.environments import LightningEnvironment

from dest3d.config.card import read_card
from dest3d.config.hardware import Device, require_precision
from dest3d.config.job import Job, read_config, write_config
from dest3d.config.limits import usable_cores
from dest3d.config.parts import ROLES, find_part
from dest3d.config.serialization import differences
from dest3d.errors import UsageError
from dest3d.evaluation.scoring import score_entries
from dest3d.evaluation.splits import unseen_entries
from dest3d.model.detector import Detector
from dest3d.model.transfer import init_backbone_from, init_from
from dest3d.training import summary
from dest3d.training.batches import Batches
from dest3d.training.card import card_for
from dest3d.training.checkpoint import Checkpoint
from dest3d.training.data import fingerprints, open_data
from dest3d.training.folder import RunFolder
from dest3d.training.history import History
from dest3d.training.loggers import logger_maker
from dest3d.training.loop import Loop
from dest3d.training.memory import explaining_memory, fit_into_memory
from dest3d.training.monitor import Monitor
from dest3d.training.report import report
from detdata import Dataset, class_indices
from detdata.files import write_text


def train(
    settings: Job,
    data: str | Path | Dataset | None = None,
    out: str | Path | None = None,
    *,
    resume: bool = False,
    device: str | Fabric = "auto",
    workers: int | None = None,
    loggers: Sequence[str | Logger] = ("tensorboard",),
    monitor: Monitor | None = None,
) -> Detector:
    """Train a detector, fill a run folder, and return the model of the best validation.

    Args:
        settings: from `preset`.
        data: a folder of labelled scans or of a benchmark, or a data set. By default the settings'
            own `data`, or else generated rooms.
        out: the run folder, which must be new or empty. By default a new one under runs/.
        resume: continue the run in `out`, which needs the same settings and data.
        device: cpu, cuda or auto; or a Fabric, which may have several devices and is launched here.
        workers: processes that load scenes. By default 4 for a GPU, and none for a CPU.
        loggers: `tensorboard`, `csv`, a logger class's full name, or any of Lightning's loggers.
        monitor: is told of progress, and may stop the run.
    """
    job, monitor = settings, monitor or Monitor()
    if isinstance(data, Dataset):
        job = replace(job, data=None)
    elif data is not None:
        job = replace(job, data=Path(data))
    given = data if isinstance(data, Dataset) else None
    asked = None if out is None else RunFolder(Path(out))

    # All that can be refused comes first, before any other process starts or a file is written.
    fabric = device if isinstance(device, Fabric) else one_device(Device(device=device))
    on_gpu = fabric.device.type == "cuda"
    require_precision(job.precision, fabric.device.type)
    _require_complete(job)
    make_loggers = list(map(logger_maker, loggers))
    if resume:
        job = _resumable(job, asked)
    elif asked:
        asked.require_empty()
    dataset = open_data(job, given)
    data_record = fingerprints(dataset, job, given is not None)
    resumed = _last_checkpoint(asked, data_record) if asked and resume else None

    with torch.random.fork_rng([fabric.device] if on_gpu else []), explaining_memory():
        detector, notes = _starting_model(job, dataset, resumed, given is not None, monitor)
        val, on_seen = unseen_entries(dataset.val, detector.card)
        dataset = replace(dataset, val=val, notes=(*dataset.notes, *on_seen))

        fabric.launch()
        rank, processes = fabric.global_rank, fabric.world_size
        size = _batch_size(job, dataset, processes)
        batches = Batches(dataset.train, job, detector.card, size, rank, processes, on_gpu)
        per_node = getattr(fabric.strategy, "num_processes", 1)
        job = fit_into_memory(job, detector.network, batches, fabric.device, per_node)
        departures = summary.departures(job, batches, on_gpu)
        notes += [f"Unlike the preset, {line}" for line in departures]

        fabric.barrier()  # all have seen the folder empty before the first fills it
        history = resumed.history if resumed else _new_history(job, detector)
        folder, opened = asked, []
        if fabric.is_global_zero:
            folder = asked if asked and resume else RunFolder.claim(asked, job.preset)
            kernels = summary.kernels(fabric.device.type, processes, monitor.backends)
            write_config(folder.config, job, summary.record(data_record, kernels, departures))
            summary.introduce(monitor, job, dataset, detector, kernels, notes)
            opened = [*fabric.loggers, *(make(folder.path, history.step) for make in make_loggers)]
        folder = fabric.broadcast(folder)
        assert folder is not None

        if workers is None:
            workers = min(4, usable_cores()) if on_gpu else 0
        loop = Loop(
            fabric=fabric,
            detector=detector,
            settings=job,
            batches=batches,
            val=val,
            workers=workers,
            folder=folder,
            monitor=monitor,
            loggers=opened,
            history=history,
        )
        status = "failed"
        try:
            with monitor.training():
                loop.fit(resumed, validate_first=job.init is not None and not resumed)
            status = "success"
        finally:
            for logger in opened:
                logger.finalize(status)

    detector = Detector.load(folder.model, fabric.device)
    best = loop.best or score_entries(detector, val)
    if fabric.is_global_zero:
        title, notes = f"{job.preset} on {dataset.description}", [*dataset.notes, *notes]
        write_text(folder.report, report(title, notes, history, best, detector, val))
        write_text(folder.metrics, json.dumps(summary.metrics(best, history, dataset), indent=1))
        monitor.finished(folder.path, history)
    fabric.barrier()  # a process that exits in the midst of an exchange aborts
    return detector


def one_device(device: Device) -> Fabric:
    """A Fabric of this process alone, whatever cluster it is in."""
    return Fabric(accelerator=device.accelerator(), devices=1, plugins=[LightningEnvironment()])


def _require_complete(job: Job) -> None:
    if job.preset == "finetune" and job.init is None:
        raise UsageError("Fine-tuning needs a model to start from. Give --init, such as starter")
    for role in ROLES:  # or the saved model could not be loaded
        find_part(role, getattr(job, role).kind, "The settings")


def _resumable(job: Job, folder: RunFolder | None) -> Job:
    """The run's own settings. Only how it fits into memory may change."""
    if folder is None or not folder.config.exists():
        raise UsageError("To resume, give the run's folder as --out")
    began = read_config(folder.config)
    memory = {
        name: getattr(job, name)
        for name in ("checkpointing", "accumulate")
        if getattr(job, name) is not None
    }
    began = replace(began, **memory)
    job = replace(job, checkpointing=began.checkpointing, accumulate=began.accumulate)
    if changes := differences(job.absolute(), began.absolute()):
        raise UsageError(f"A resumed run keeps its settings, but {changes[0]}. Leave that out")
    return began


def _last_checkpoint(folder: RunFolder, data_record: dict[str, object]) -> Checkpoint | None:
    """None if the run ended before it saved one. Runs of earlier releases record no `content`."""
    record = folder.record()
    if record.get("from_python") and not data_record["from_python"]:
        raise UsageError(f"{folder.path} began on a Dataset. Give that to dest3d.train to resume")
    if any(record.get(key, data_record[key]) != data_record[key] for key in ("data", "content")):
        raise UsageError(
            f"The scans or labels have changed since {folder.path} began. "
            "Start a new run, with --init"
        )
    return Checkpoint.load(folder.checkpoint) if folder.checkpoint.exists() else None


def _starting_model(
    job: Job, data: Dataset, resumed: Checkpoint | None, is_given: bool, monitor: Monitor
) -> tuple[Detector, list[str]]:
    """The model before the next step, and what it took from other models."""
    card = resumed.card if resumed and resumed.card else card_for(job, data, is_given, monitor)
    torch.manual_seed(job.seed)
    detector, notes = Detector(card), []
    if resumed:
        detector.network.load_state_dict(resumed.weights)
        return detector, []
    if job.init:
        notes += init_from(detector, job.init)
    if job.init_backbone:
        notes += init_backbone_from(detector, job.init_backbone)
    return detector, notes


def _new_history(job: Job, detector: Detector) -> History:
    known = read_card(job.init).classes if job.init else detector.classes
    return History(has_new_classes=bool((class_indices(detector.classes, known) < 0).any()))


def _batch_size(job: Job, data: Dataset, processes: int) -> int:
    """The recipe's, unless there are fewer scenes than that. Every process needs an equal share."""
    if job.batch_size % processes and job.batch_size > processes:
        raise UsageError(
            f"--batch-size {job.batch_size} must be a multiple of the {processes} processes"
        )
    return max(1, min(job.batch_size, len(data.train)) // processes) * processes
