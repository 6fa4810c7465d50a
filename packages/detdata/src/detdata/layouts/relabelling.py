"""Renaming, merging and leaving out classes, without touching any file."""

from dataclasses import replace

import numpy as np

from detdata.files import DataError
from detdata.records import Dataset, Entry, Scene, class_indices, classes_of
from detdata.settings import FileSettings


def relabelled(data: Dataset, settings: FileSettings) -> Dataset:
    if not settings.rename and not settings.only:
        return data
    pairs = [tuple(map(str.strip, pair.split("="))) for pair in settings.rename]
    if any(len(pair) != 2 or not all(pair) for pair in pairs):
        raise DataError(f"--rename takes old=new, not {' '.join(settings.rename)!r}")
    olds, news = [old for old, _ in pairs], [new for _, new in pairs]
    present = classes_of([*data.train, *data.val])
    for option, names, known in [
        ("rename", olds, present),
        ("only", settings.only, [*present, *news]),
    ]:
        for name, index in zip(names, class_indices(names, known), strict=True):
            if index < 0:
                raise DataError(
                    f"No box is a {name!r}. Give --{option} one of {', '.join(present)}"
                )

    def renamed[Labelled: (Entry, Scene)](own: Labelled) -> tuple[Labelled, np.ndarray]:
        places = zip(own.names, class_indices(own.names, olds), strict=True)
        names = tuple(news[index] if index >= 0 else name for name, index in places)
        return replace(own, names=names), class_indices(names, settings.only or names) >= 0

    def converted(entry: Entry) -> Entry:
        def load() -> Scene:
            scene, keep = renamed(entry.load())
            return scene.with_boxes(keep)

        own, keep = renamed(entry)
        names = tuple(name for name, kept in zip(own.names, keep, strict=True) if kept)
        return replace(own, boxes=own.boxes[keep], names=names, load=load)

    train, val = list(map(converted, data.train)), list(map(converted, data.val))
    return replace(data, train=train, val=val, classes=classes_of(train or val))
