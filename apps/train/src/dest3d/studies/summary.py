"""A study's results: a table in Markdown and CSV, and a plot."""

import csv
import io
import json
import re
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from dest3d.studies.plan import Row, Study
from detdata import Line, line_chart, page
from detdata.files import reading, write_text

_SCORES = "mAP25", "mAP50"
_COLUMNS = "best", "mean", "deviation", "last epoch"


def summarize(study: Study, rows: list[Row], out: Path, is_full_size: bool) -> str:
    """Write table.md, table.csv and plot.html, and return the first."""
    metrics = [[_metrics(out / name) for name in row.runs] for row in rows]
    stats = [{score: _statistics(runs, score) for score in _SCORES} for runs in metrics]
    data = metrics[0][0]["data"]
    with_paper = is_full_size and data.startswith(study.published_on) and bool(study.published)

    header = [
        "variant",
        *study.grid,
        *(f"{s} {c}" for s in _SCORES for c in _COLUMNS),
        *(["paper"] if with_paper else []),
    ]
    table = [header]
    for row, scores in zip(rows, stats, strict=True):
        numbers = ["" if v is None else f"{v:.1f}" for score in _SCORES for v in scores[score]]
        paper = [row.published] if with_paper else []
        table.append([row.variant, *map(str, row.point.values()), *numbers, *paper])

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([map(_inert, line) for line in table])
    write_text(out / "table.csv", buffer.getvalue())
    lines = ["| " + " | ".join(map(_escaped, line)) + " |" for line in table]
    lines.insert(1, "|" + " --- |" * len(header))
    method = (
        f"In per cent, on {data}, over {len(study.seeds)} trainings "
        f"with {study.trials} evaluations "
        "each, at their best validation. The deviation is between trainings."
    )
    markdown = "\n".join([f"# {_escaped(study.title)}", "", _escaped(method), "", *lines, ""])
    write_text(out / "table.md", markdown)
    write_text(
        out / "plot.html", page(study.title, "\n".join(_charts(study, rows, stats, metrics)))
    )
    return markdown


def _metrics(run: Path) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for path in (run / "trials.json", run / "metrics.json"):
        if path.exists():
            with reading(path, "file of scores"):
                merged |= json.loads(path.read_bytes())
    return merged


def _statistics(runs: list[dict[str, Any]], score: str) -> list[float | None]:
    trials = [
        run.get("trials", {}).get(score, {"best": run[score], "mean": run[score]}) for run in runs
    ]
    means = [100 * trial["mean"] for trial in trials]
    best, last = (
        100 * max(trial["best"] for trial in trials),
        100 * mean(run["last"][score] for run in runs),
    )
    return [best, mean(means), stdev(means) if len(means) > 1 else None, last]


def _charts(study: Study, rows: list[Row], stats: list[Any], metrics: list[Any]) -> list[str]:
    names = [" ".join([row.variant, *map(str, row.point.values())]).strip() for row in rows]
    charts, axis = [], next(iter(study.grid)) if len(study.grid) == 1 else None
    for score in _SCORES:
        points: dict[str, list[Any]] = {}
        for row, name, scores in zip(rows, names, stats, strict=True):
            x = row.point[axis] if axis else name
            line = (row.variant if axis else "") or score
            points.setdefault(line, []).append(
                (x if isinstance(x, int | float) else str(x), *scores[score][1:3])
            )
        lines = {line: Line(*zip(*values, strict=True)) for line, values in points.items()}
        charts.append(line_chart(axis or "", f"{score}, %", lines))
    by_layer = {}
    for name, runs in zip(names, metrics, strict=True):
        layers = list(runs[0]["layers"])
        scores = [100 * mean(run["layers"][layer]["mAP50"] for run in runs) for layer in layers]
        by_layer[name] = Line(list(map(int, layers)), scores)
    return [*charts, line_chart("decoder layer", "mAP50, %", by_layer)]


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"-[\d.]+", cell)
    return f"'{cell}" if is_formula else cell


def _escaped(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&])", r"\\\1", " ".join(text.split()))
