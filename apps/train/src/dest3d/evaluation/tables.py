"""An evaluation as tables, for the terminal and for the report."""

from typing import NamedTuple, Protocol

from dest3d.evaluation.scoring import Evaluation


class Scored(Protocol):
    @property
    def mAP25(self) -> float: ...
    @property
    def mAP50(self) -> float: ...


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def percent(*fractions: float) -> list[str]:
    return [f"{100 * fraction:.1f}" for fraction in fractions]


def headline(result: Scored) -> str:
    return f"mAP@0.25 {result.mAP25:.3f}   mAP@0.5 {result.mAP50:.3f}"


def remarks(result: Evaluation) -> list[str]:
    lines = [
        f"Protocol: {result.protocol}.",
        "With each class weighed by its boxes: mAP@0.25 {:.3f}, mAP@0.5 {:.3f}.".format(
            *result.by_box
        ),
        f"{result.candidate_recall:.1%} of the true boxes held an initial candidate.",
    ]
    if result.absent_classes:
        lines.append(f"Left out, having no true box here: {', '.join(result.absent_classes)}.")
    if result.unknown_classes:
        lines.append(f"Ignored, being unknown to the model: {', '.join(result.unknown_classes)}.")
    return lines


def score_tables(result: Evaluation) -> list[Table]:
    by_class = [[name, str(row.boxes), *percent(*row[1:])] for name, row in result.classes.items()]
    by_layer = [[str(layer), *percent(*row)] for layer, row in result.layers.items()]
    return [
        Table(
            "By class, in %", ["class", "boxes", "AP25", "AP50", "recall25", "recall50"], by_class
        ),
        Table("By decoder layer, in %", ["layer", "mAP25", "mAP50"], by_layer),
    ]
