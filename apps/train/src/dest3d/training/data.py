"""The data of a run, and the model that it calls for."""

import hashlib
from dataclasses import replace

from dest3d.errors import UsageError
from dest3d.evaluation import scored_entries, usable
from dest3d.model_file import ModelCard
from dest3d.training.job import Job
from detdata import Dataset, generated_rooms, open_dataset


def open_data(job: Job) -> Dataset:
    """Stops on what cannot be trained on, before any time is spent."""
    if job.data is None:
        data = generated_rooms(job.rooms)
    else:
        data = open_dataset(job.data, up=job.up, units=job.units, frame=job.inputs.frame)
    share = data.train[: max(1, int(job.data_fraction * len(data.train) + 1e-9))]
    data = replace(data, train=usable(share, data, job))
    if not any(len(entry.boxes) for entry in data.train):
        raise UsageError(
            f"{job.data} has no training scan with a box. Label some, or give other --data"
        )
    val, notes = scored_entries(data, job)
    return replace(data, val=val, notes=(*data.notes, *notes))


def card_for(job: Job, data: Dataset) -> ModelCard:
    """Settle what the settings leave to the data."""
    color = job.inputs.color
    if color is None:
        probes = [*data.train[:: max(1, len(data.train) // 16)], data.val[0]]
        color = all(entry.load().rgb is not None for entry in probes)
    inputs = replace(job.inputs, color=color, frame=data.frame)
    if job.backbone.kind == "sparse_resnet" and inputs.features == 0:
        inputs = replace(inputs, shape=True)  # a sparse network sees nothing but its features
    return ModelCard(
        settings=replace(
            job.model, inputs=inputs, rotated=data.rotated if job.rotated is None else job.rotated
        ),
        classes=data.classes,
        mean_sizes=tuple((x, y, z) for x, y, z in data.mean_sizes().tolist()),
        origin=f"{job.preset}, trained on {data.benchmark or ('own scans' if job.data else data.description)}",
    )


def fingerprint(data: Dataset) -> str:
    """A digest of both splits' scene names and labels."""
    digest = hashlib.sha256()
    for split in (data.train, data.val):
        for entry in split:
            digest.update(repr((entry.name, entry.names, entry.boxes.round(4).tolist())).encode())
        digest.update(b"end of split")
    return digest.hexdigest()[:16]
