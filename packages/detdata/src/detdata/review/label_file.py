"""Changing our label file, and keeping all in it that was not changed."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from detdata.frames import Placement
from detdata.records import Labels

Record = dict[str, Any]
_Side = Annotated[float, Field(gt=0)]
Box = tuple[float, float, float, _Side, _Side, _Side, float]


class Item(BaseModel):
    """A box as the editor has it: in metres, with z up and the floor at 0."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    box: Box
    score: float | None = None
    source: str = "{}"
    """Its record in the file. As text, since JavaScript would round large numbers."""


@dataclass(frozen=True)
class LabelFile:
    records: list[Record] = field(default_factory=list)
    rest: Record = field(default_factory=dict)
    """The keys beside `boxes`."""

    @classmethod
    def parse(cls, content: bytes) -> Self | None:
        """None for another tool's JSON."""
        document = json.loads(content)
        if not isinstance(document, dict) or (records := _get(document, "boxes")) is None:
            return None
        return cls(records, _without(document, ["boxes", "checksum"]))

    @property
    def accepted(self) -> bool | None:
        """None if the editor has never saved it."""
        return _get(self.rest, "accepted")

    def items(self, labels: Labels, placement: Placement) -> list[Item]:
        """`labels` are this file's, or any that a new file starts from."""
        sources = self.records or [{}] * len(labels.names)
        items = []
        for index, (box, source) in enumerate(
            zip(placement.boxes(labels.boxes).tolist(), sources, strict=True)
        ):
            # The reader gives a score of 1 to a box that has none.
            has_score = not source or _get(source, "score") is not None
            score = float(labels.scores[index]) if labels.scores is not None and has_score else None
            items.append(
                Item(name=labels.names[index], box=box, score=score, source=json.dumps(source))
            )
        return items

    def text(self, items: Sequence[Item], placement: Placement, top: Record) -> str:
        """The file with these boxes, one a line, and with the keys of `top` set."""
        head = json.dumps(_without(self.rest, top) | top, ensure_ascii=False)[1:-1]
        records = (json.dumps(_record(item, placement), ensure_ascii=False) for item in items)
        lines = ",".join(f"\n  {record}" for record in records)
        return f'{{{head}, "boxes": [{lines}\n]}}\n'


def _record(item: Item, placement: Placement) -> Record:
    source = json.loads(item.source)
    box = placement.restore(np.array([item.box]))[0]
    fields: Record = {
        "label": item.name,
        "center": box[:3].round(6).tolist(),
        "size": box[3:6].round(6).clip(min=1e-6).tolist(),
        "yaw": round(item.box[6], 6),
    }
    if item.score is not None:
        fields["score"] = round(item.score, 4)
    return fields | _without(source, [*fields, "centre", "score"])


def _get(record: Record, key: str) -> Any:
    """Keys count in any letter case, as they do for the reader."""
    return {name.strip().lower(): value for name, value in record.items()}.get(key)


def _without(record: Record, keys: Iterable[str]) -> Record:
    unwanted = set(keys)
    return {name: value for name, value in record.items() if name.strip().lower() not in unwanted}
