"""A run's report.html."""

from collections.abc import Sequence
from html import escape
from itertools import compress

from dest3d.evaluation.scoring import Evaluation
from dest3d.evaluation.tables import Table, headline, remarks, score_tables, worst_first
from dest3d.model.detector import Detector
from dest3d.training.history import History
from detdata import Entry, Labels, Line, Placement, class_indices, line_chart, page, scan_view
from detdata.view import WEAKEST_SHOWN
from detheads.scoring import RECALLS


def report(
    title: str,
    notes: Sequence[str],
    history: History,
    result: Evaluation,
    detector: Detector,
    entries: Sequence[Entry],
) -> str:
    """`result` is that of `detector` on `entries`."""
    parts = [f"<h2>{headline(result)}</h2>"]
    parts += [f"<p>{escape(line)}</p>" for line in [*remarks(result), *notes]]

    checks = [validation.step for validation in history.validations]
    scores = {
        "mAP@0.25": Line(checks, [v.mAP25 for v in history.validations]),
        "mAP@0.5": Line(checks, [v.mAP50 for v in history.validations]),
    }
    losses = {name: Line(history.loss_steps, values) for name, values in history.losses.items()}
    curves = {name: Line(RECALLS.tolist(), values) for name, values in result.precision.items()}
    parts += [
        "<h2>Curves</h2>",
        line_chart("step", "loss", losses),
        line_chart("step", "validation", scores),
        line_chart("recall", "precision at IoU 0.25", curves, of_classes=True),
    ]
    parts += map(_table, score_tables(result))

    by_name = {entry.name: entry for entry in entries}
    ranked = [by_name[name] for name in worst_first(result) or by_name]
    shown = {"Worst scene": ranked[0], "Best scene": ranked[-1]}
    for heading, entry in (shown if len(ranked) > 1 else {"Scene": ranked[0]}).items():
        score = f"mAP@0.25 {result.scenes[entry.name]:.2f}"
        parts.append(f"<h2>{heading}: {escape(entry.name)}, {score}</h2>")
        parts.append(_view(detector, entry, result.errors.min_score))
    return page(title, "\n".join(parts))


def _view(detector: Detector, entry: Entry, min_score: float) -> str:
    """Like the scores, it leaves out the true boxes of classes that the model does not know."""
    scene = entry.load()
    boxes, names, scores = detector.find(scene, Placement(), min(min_score, WEAKEST_SHOWN))
    known = class_indices(scene.names, detector.classes) >= 0
    truth = Labels(scene.boxes[known], tuple(compress(scene.names, known)))
    return scan_view(scene.xyz, scene.rgb, Labels(boxes, tuple(names), scores), truth, min_score)


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = row(table.header, "th") + "".join(row(cells, "td") for cells in table.rows)
    return f"<h2>{escape(table.title)}</h2><table>{body}</table>"
