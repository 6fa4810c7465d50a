"""A run's report.html."""

from collections.abc import Sequence
from html import escape

from dest3d.evaluation.scoring import Evaluation
from dest3d.evaluation.tables import Table, headline, remarks, score_tables, worst_first
from dest3d.model.detector import Detector
from dest3d.training.history import History
from detdata import Entry, Labels, Line, Placement, line_chart, page, scan_view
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
    ]
    parts.append(line_chart("recall", "precision at IoU 0.25", curves))
    parts += map(_table, score_tables(result))

    by_name = {entry.name: entry for entry in entries}
    ranked = [by_name[name] for name in worst_first(result) or by_name]
    for word, entry in [("Best", ranked[-1]), ("Worst", ranked[0])][: len(ranked)]:
        scene = entry.load()
        boxes, labels, confidence = detector.find(scene, Placement(), min_score=0.05)
        found, truth = Labels(boxes, tuple(labels), confidence), Labels(scene.boxes, scene.names)
        score = f"mAP@0.25 {result.scenes[entry.name]:.2f}"
        parts.append(f"<h2>{word} scene: {escape(entry.name)}, {score}</h2>")
        parts.append(scan_view(scene.xyz, scene.rgb, found, truth, detector.card.min_score))
    return page(title, "\n".join(parts))


def _table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = row(table.header, "th") + "".join(row(cells, "td") for cells in table.rows)
    return f"<h2>{escape(table.title)}</h2><table>{body}</table>"
