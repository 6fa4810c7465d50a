"""The scenes that a run trains and validates on."""

from dataclasses import replace
from typing import Any

from dest3d.config.job import Job
from dest3d.errors import UsageError
from dest3d.evaluation.splits import scored_entries, shortfalls, usable
from detdata import Dataset, class_indices, generated_rooms, open_dataset


def open_data(job: Job, given: Dataset | None = None) -> Dataset:
    """The given data set, or else the job's. Stops on labels that cannot be trained on."""
    if given is not None:
        data = given
    elif job.data is not None:
        data = open_dataset(job.data, job, job.inputs.frame)
    else:
        data = generated_rooms(job.rooms)
    notes = [*data.notes, *shortfalls(data, job, training=True)]
    share = data.train[: max(1, int(job.data_fraction * len(data.train) + 1e-9))]
    data = replace(data, train=usable(share, data, job), classes=job.classes or data.classes)
    if not any(len(entry.boxes) for entry in data.train):
        raise UsageError(
            f"{job.data or data.description} has no training scan with a box. "
            "Label some, or give other --data"
        )
    for entry in [*data.train, *data.val] if job.classes else []:
        for name, index in zip(entry.names, class_indices(entry.names, job.classes), strict=True):
            if index < 0:
                raise UsageError(
                    f"{entry.source} has the label {name!r}. Correct it, or add it to --classes"
                )
    val, remarks = scored_entries(data, job)
    return replace(data, val=val, notes=(*notes, *remarks))


def fingerprints(data: Dataset, job: Job, is_given: bool) -> dict[str, Any]:
    """What a run's config records of its data. Generated rooms follow from the settings."""
    return {
        "data": data.fingerprint(),
        "content": data.content_digest() if is_given or job.data else None,
        "from_python": is_given,
        "label_version": data.label_version,
    }
