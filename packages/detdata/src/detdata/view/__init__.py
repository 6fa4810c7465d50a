"""Scans and boxes as HTML pages that need no network."""

import base64
import gzip
import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from detdata.files import sealed
from detdata.overlap import MATCH_IOU, match_boxes
from detdata.records import Floats, Labels, class_indices
from detdata.view.cloud import cloud_bytes, cloud_layout, css_colours

MAX_SHOWN = 150_000
WEAKEST_SHOWN = 0.05
"""The score down to which a view should be given boxes, for its slider to reveal."""
STAGE_SCRIPTS = ("common", "boxes", "camera", "cloud", "overlay", "stage", "panel")
"""What the viewer and the editor share. They are joined into one module, in this order."""

_STEP = 2**-10
"""Metres. Positions that are multiples of it end in zero bits, which compress."""


def page(title: str, body: str) -> str:
    """A whole page around `body`, which is HTML and may hold any number of views and charts."""
    if '<div class="chart">' in body:
        plotly = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
        body += f'\n<script id="plotly" type="application/gzip">{_packed(plotly)}</script>'
    body = f"<h1>{html.escape(title)}</h1>\n{body}"
    text = document(title, body, [*STAGE_SCRIPTS, "viewer", "charts"], connect="'none'")
    return sealed("<!doctype html><!-- {} -->\n", text.encode(errors="replace")).decode()


def document(title: str, body: str, scripts: Sequence[str], connect: str) -> str:
    """All that follows the doctype. `connect` is what the page may talk to."""
    own = files(__name__) / "web"
    script = "\n".join((own / f"{name}.js").read_text("utf-8") for name in scripts)
    return (
        f'<html lang="en"><meta charset="utf-8"><title>{html.escape(title)}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="connect-src {connect}">\n'
        '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">\n'
        f"<style>{(own / 'page.css').read_text('utf-8')}</style>\n{body}\n"
        f'<script type="module">{script}</script>\n'
    )


def scan_view(
    xyz: Floats,
    rgb: Floats | None,
    predicted: Labels | None = None,
    truth: Labels | None = None,
    min_score: float = 0.0,
) -> str:
    """The HTML of one 3D view, for `page`. Points and boxes are in metres, with z up.

    At most 150,000 points are shown. Without colour they are shaded by height. Given both kinds of
    boxes, it marks the missed and the false ones.
    """
    # Survey coordinates would lose their millimetres in the browser's float32.
    origin = np.round(np.median(xyz[:: max(1, len(xyz) // 1000)], 0), -2) if len(xyz) else 0
    xyz = np.rint((xyz - origin) / _STEP) * _STEP
    boxes: list[dict[str, Any]] = [
        {
            "name": name,
            "box": np.append(box[:3] - origin, box[3:]).astype(float).round(4).tolist(),
            "score": None if labels.scores is None else float(labels.scores[i]),
            "truth": is_truth,
        }
        for labels, is_truth in ((truth, True), (predicted, False))
        if labels is not None
        for i, (name, box) in enumerate(zip(labels.names, labels.boxes, strict=True))
    ]
    names = [box["name"] for box in boxes]
    for box, index in zip(boxes, class_indices(names, names), strict=True):
        box["name"] = names[index]  # one spelling for each class
    iou = None
    if predicted is not None and truth is not None and truth.names:
        iou = MATCH_IOU
        for box, match in zip(
            boxes[len(truth.names) :], match_boxes(predicted, truth), strict=True
        ):
            box["match"] = int(match)
    data = {
        "boxes": boxes,
        "colours": css_colours(box["name"] for box in boxes),
        "minScore": float(min_score),
        "iou": iou,
        "layout": cloud_layout(xyz, MAX_SHOWN),
        "points": _packed(cloud_bytes(xyz, rgb, MAX_SHOWN)),
    }
    return _embed("view", data)


class Line(NamedTuple):
    x: Sequence[float | str]
    y: Sequence[float | None]
    spread: Sequence[float | None] | None = None
    """Half the length of an error bar."""


def line_chart(
    x_title: str, y_title: str, lines: Mapping[str, Line], *, of_classes: bool = False
) -> str:
    """The HTML of one chart, for `page`. Where x is text, the points are not joined.

    With `of_classes` the lines are named after classes, and take their colours.
    """
    data = {"x": x_title, "y": y_title, "lines": list(lines.items())}
    return _embed("chart", data | {"colours": css_colours(lines) if of_classes else []})


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


def _embed(kind: str, data: dict[str, Any]) -> str:
    # Without a "<", no name can end the script.
    text = json.dumps(data, allow_nan=False).replace("<", "\\u003c")
    return f'<div class="{kind}"><script type="application/json">{text}</script></div>'
