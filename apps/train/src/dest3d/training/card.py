"""The model that a run's data calls for."""

from dataclasses import replace
from functools import partial

from dest3d.config.card import ModelCard, read_card
from dest3d.config.job import Job
from dest3d.training.monitor import Monitor
from detdata import Dataset, class_indices
from detdata.records import classes_of
from detdata.survey import settled, survey


def card_for(
    job: Job, data: Dataset, is_given: bool = False, monitor: Monitor = Monitor()
) -> ModelCard:
    """Settle what the settings leave to the data. Stops on scans that cannot be trained on.

    `is_given` says that the caller made the data set, which is then neither a folder nor generated.
    """
    files, track = job if job.data else None, partial(monitor.track, description="reading scans")
    scenes = survey(data, job.inputs, files, not (job.data or is_given), track)
    rotated = data.rotated if job.rotated is None else job.rotated
    inputs = settled(job.inputs, data, scenes, rotated)
    if job.backbone.is_sparse and inputs.features == 0:
        inputs = replace(inputs, shape=True)  # a sparse network sees nothing but its features
    source = f"{data.benchmark}, {data.label_version} labels" if data.benchmark else "own scans"
    card = ModelCard(
        settings=replace(job.model, inputs=inputs, rotated=rotated),
        classes=data.classes,
        mean_sizes=tuple((x, y, z) for x, y, z in data.mean_sizes().tolist()),
        origin=f"{job.preset}, trained on {source if job.data else data.description}",
        trained_on=tuple(s.digest for s in scenes[: len(data.train)] if s.digest),
    )
    return card if job.init is None else _continuing(card, read_card(job.init), job, data)


def _continuing(card: ModelCard, start: ModelCard, job: Job, data: Dataset) -> ModelCard:
    """Fine-tuning keeps a model's classes that any scan has, and all if the scans have most."""
    card = replace(card, trained_on=tuple(dict.fromkeys(start.trained_on + card.trained_on)))
    if job.preset != "finetune" or job.classes:
        return card
    places = class_indices(card.classes, start.classes)
    held_out = sorted({*class_indices(classes_of(data.val), start.classes)} - {*places, -1})
    if min(places) >= 0 and 2 * (len(places) + len(held_out)) > len(start.classes):
        return replace(card, classes=start.classes, mean_sizes=start.mean_sizes)
    return replace(
        card,
        classes=(*card.classes, *(start.classes[place] for place in held_out)),
        mean_sizes=(*card.mean_sizes, *(start.mean_sizes[place] for place in held_out)),
    )
