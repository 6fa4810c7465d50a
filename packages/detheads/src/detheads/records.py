"""What passes between the parts of a detector. M scene points, K queries, C classes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Task(NamedTuple):
    """What a head needs to know about the data."""

    mean_sizes: Sequence[Sequence[float]]
    """(C, 3), metres."""
    rotated: bool
    """Whether boxes turn. If not, every yaw is 0."""


@dataclass(frozen=True)
class Targets:
    """The true boxes of a batch, padded to G a scene."""

    boxes: Tensor
    """(batch, G, 7)."""
    labels: Tensor
    """(batch, G)."""
    valid: Tensor
    """(batch, G): false for padding."""
    counts: list[int]
    """The boxes of each scene, known without waiting for the device."""
    owners: Tensor | None = None
    """(batch, M): the box that each scene point is part of, or -1, where the data says."""

    @classmethod
    def pad(cls, boxes: Sequence[Tensor], labels: Sequence[Tensor]) -> Self:
        """From each scene's (n, 7) boxes and (n,) labels. Any n will do, 0 included."""
        spare = boxes[0].new_zeros(1, 7), labels[0].new_zeros(1)  # so that G is never 0
        padded = pad_sequence([*boxes, spare[0]], batch_first=True)[:-1]
        classes = pad_sequence([*labels, spare[1] - 1], batch_first=True, padding_value=-1)[:-1]
        return cls(padded, classes.clamp(min=0), classes >= 0, [len(scene) for scene in boxes])

    def take(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes and labels at (..., batch, K) indices. -1 gives some box, to be masked."""
        scenes = torch.arange(len(self.boxes), device=index.device)[:, None]
        return self.boxes[scenes, index], self.labels[scenes, index]


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """One stage's output, in float32. Each field is (batch, K, ...), as its head defines it."""

    boxes: Tensor
    class_logits: Tensor
    center: Tensor
    size: Tensor
    heading_logits: Tensor
    heading_residuals: Tensor
    objectness: Tensor | None = None
    size_logits: Tensor | None = None

    @staticmethod
    def stack(stages: Sequence["Prediction"]) -> "Prediction":
        """One record with a leading axis of stages, so that a loss handles them all at once."""
        return _joined(stages, torch.stack)

    @staticmethod
    def side_by_side(stages: Sequence["Prediction"]) -> "Prediction":
        """One record with the rows of all stages, however many each has."""
        return _joined(stages, partial(torch.cat, dim=1))

    def unbind(self) -> list["Prediction"]:
        """Undo `stack`."""
        parts = {name: value.unbind() for name, value in vars(self).items() if value is not None}
        stages = range(len(self.boxes))
        return [Prediction(**{name: parts[name][s] for name in parts}) for s in stages]


def _joined(stages: Sequence[Prediction], join: Callable[[list[Tensor]], Tensor]) -> Prediction:
    names = [f.name for f in fields(stages[0]) if getattr(stages[0], f.name) is not None]
    return replace(stages[0], **{n: join([getattr(s, n) for s in stages]) for n in names})


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The queries that a head starts the decoder with."""

    points: Tensor
    """(batch, M, 3)."""
    bounds: Tensor
    """(batch, 2, 3): the lowest and highest corner of the input cloud."""
    scene: Tensor
    """(batch, M, width)."""
    index: Tensor
    """(batch, K): the scene point that each query comes from."""
    states: Tensor
    """(batch, K, width)."""
    boxes: Tensor
    """(batch, K, 7), detached."""
    point_logits: Tensor | None = None
    """(batch, M, C or 1), where the head scores every point."""
    first: Prediction | None = None
    """Stage 0, where the head predicts before the decoder."""
    first_anchors: Tensor | None = None
    """What the head's outputs are relative to."""


# torch.export returns only the dataclasses that it knows.
torch.export.register_dataclass(Prediction, serialized_type_name="detheads.Prediction")
torch.export.register_dataclass(Selection, serialized_type_name="detheads.Selection")


class Proposals(NamedTuple):
    """Boxes before NMS, with any leading axes."""

    boxes: Tensor
    objectness: Tensor
    """(..., K), from 0 to 1."""
    probabilities: Tensor
    """(..., K, C)."""

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        """Along the first axis."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def where(self, keep: Tensor) -> Self:
        """Those of one scene that (K,) booleans choose."""
        return type(self)(*(part[keep] for part in self))


class Detections(NamedTuple):
    """One scene's result."""

    boxes: Tensor
    """(n, 7)."""
    labels: Tensor
    scores: Tensor


class LossTerms(NamedTuple):
    """Weighted terms, each a scalar or one number a stage. A head leaves out those it lacks."""

    classes: Tensor
    center: Tensor
    size: Tensor
    heading_class: Tensor
    heading_residual: Tensor
    giou: Tensor | None = None
    objectness: Tensor | None = None
    size_class: Tensor | None = None
    points: Tensor | None = None
    """For the scores that the head gives the backbone's points."""
    scene: Tensor | None = None
    """For the objectness of the scene features that the decoder updates."""

    @property
    def total(self) -> Tensor:
        return torch.stack([term.sum() for term in self if term is not None]).sum()
