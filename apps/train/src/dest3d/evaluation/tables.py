"""An evaluation as tables, for the terminal and for the report."""

from typing import NamedTuple, Protocol

from dest3d.evaluation.errors import KINDS
from dest3d.evaluation.scoring import Evaluation

_MOST_CONFUSIONS, _MOST_SCANS = 10, 5


class Scored(Protocol):
    @property
    def mAP25(self) -> float: ...
    @property
    def mAP50(self) -> float: ...


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def percent(*fractions: float | None) -> list[str]:
    return ["-" if fraction is None else f"{100 * fraction:.1f}" for fraction in fractions]


def headline(result: Scored) -> str:
    return f"mAP@0.25 {result.mAP25:.3f}   mAP@0.5 {result.mAP50:.3f}"


def remarks(result: Evaluation) -> list[str]:
    lines = [
        f"Protocol: {result.protocol}.",
        "With each class weighed by its boxes: mAP@0.25 {:.3f}, mAP@0.5 {:.3f}.".format(
            *result.by_box
        ),
    ]
    if result.candidate_recall is not None:
        lines.append(f"{result.candidate_recall:.1%} of the true boxes held an initial candidate.")
    if result.absent_classes:
        lines.append(f"Left out, having no true box here: {', '.join(result.absent_classes)}.")
    if result.unknown_classes:
        lines.append(f"Ignored, being unknown to the model: {', '.join(result.unknown_classes)}.")
    return lines


def score_tables(result: Evaluation) -> list[Table]:
    by_class = [[name, str(row.boxes), *percent(*row[1:])] for name, row in result.classes.items()]
    by_layer = [[str(layer), *percent(*row)] for layer, row in result.layers.items()]
    tables = [
        Table(
            "By class, in %", ["class", "boxes", "AP25", "AP50", "recall25", "recall50"], by_class
        ),
        Table("By decoder layer, in %", ["layer", "mAP25", "mAP50"], by_layer),
        *_error_tables(result),
    ]
    return [table for table in tables if table.rows]


def worst_first(result: Evaluation) -> list[str]:
    """The scenes that have true boxes, by rising mAP@0.25 and then by falling mistakes."""
    scenes = result.errors.scenes
    return sorted(
        (name for name, scene in scenes.items() if scene.boxes),
        key=lambda name: (result.scenes[name], -sum(scenes[name].mistakes.values())),
    )


def _error_tables(result: Evaluation) -> list[Table]:
    errors, words = result.errors, [kind.replace("_", " ") for kind in KINDS]
    counted = f"from a score of {errors.min_score:.3g}"
    totals = (sum(scene.mistakes[kind] for scene in errors.scenes.values()) for kind in KINDS)
    by_kind = zip(words, percent(*errors.costs.values()), map(str, totals), strict=True)
    by_class = [
        [name, str(row.boxes), str(row.predicted), *percent(row.precision, row.recall)]
        for name, row in errors.classes.items()
    ]
    confusions = [[one.true, one.predicted, str(one.boxes)] for one in errors.confusions]
    worst = [
        [name, *percent(result.scenes[name]), *map(str, [scene.boxes, *scene.mistakes.values()])]
        for name in worst_first(result)[:_MOST_SCANS]
        for scene in [errors.scenes[name]]
    ]
    return [
        Table(
            f"What went wrong at IoU 0.25. With one class a box, mAP25 is {errors.mAP25:.1%}",
            ["mistake", "mAP25 lost, in %", f"boxes {counted}"],
            list(map(list, by_kind)),
        ),
        Table(
            f"Precision and recall {counted}, in %",
            ["class", "boxes", "predicted", "precision", "recall"],
            by_class,
        ),
        Table(
            "Commonest confusions", ["true", "predicted", "boxes"], confusions[:_MOST_CONFUSIONS]
        ),
        Table("Worst scans", ["scan", "mAP25, in %", "boxes", *words], worst),
    ]
