"""Scans and boxes as HTML pages that need no network."""

import base64
import html
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from detdata.files import sealed
from detdata.records import Floats, Labels

MAX_SHOWN = 150_000


def page(title: str, body: str) -> str:
    """A whole page around `body`, which is HTML and may hold any number of views and charts."""
    own = files(__name__)
    plotly = files("plotly").joinpath("package_data/plotly.min.js")
    style, *scripts = (f.read_text("utf-8") for f in (own / "page.css", plotly, own / "page.js"))
    document = (
        '<html lang="en"><meta '
        f'charset="utf-8"><title>{html.escape(title)}</title>\n'
        '<meta http-equiv="Content-Security-Policy" content="connect-src data: blob:">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f"<style>{style}</style>\n<h1>{html.escape(title)}</h1>\n{body}\n"
        + "".join(f"<script>{script}</script>\n" for script in scripts)
    )
    return sealed("<!doctype html><!-- {} -->\n", document.encode(errors="replace")).decode()


def scan_view(
    xyz: Floats,
    rgb: Floats | None,
    predicted: Labels | None = None,
    truth: Labels | None = None,
    min_score: float = 0.0,
) -> str:
    """The HTML of one 3D view, for `page`. Points and boxes are in metres, with z up.

    At most 150,000 points are shown. Without colour they are shaded by height.
    """
    if len(xyz) > MAX_SHOWN:
        rows = np.random.default_rng(0).choice(len(xyz), MAX_SHOWN, replace=False)
        xyz, rgb = xyz[rows], None if rgb is None else rgb[rows]
    boxes = [
        {
            "name": name,
            "box": labels.boxes[i].astype(float).round(4).tolist(),
            "score": None if labels.scores is None else float(labels.scores[i]),
            "truth": is_truth,
        }
        for labels, is_truth in ((truth, True), (predicted, False))
        if labels is not None
        for i, name in enumerate(labels.names)
    ]
    colours = None if rgb is None else _encoded(np.rint(rgb * 255), "u1")
    return _embed(
        "view", {"xyz": _encoded(xyz, "<f4"), "rgb": colours, "boxes": boxes, "minScore": min_score}
    )


class Line(NamedTuple):
    x: Sequence[float | str]
    y: Sequence[float | None]
    spread: Sequence[float | None] | None = None
    """Half the length of an error bar."""


def line_chart(x_title: str, y_title: str, lines: Mapping[str, Line]) -> str:
    """The HTML of one chart, for `page`. Where x is text, the points are not joined."""
    return _embed("chart", {"x": x_title, "y": y_title, "lines": list(lines.items())})


def _encoded(array: Floats, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _embed(kind: str, data: dict[str, Any]) -> str:
    text = json.dumps(data, allow_nan=False).replace(
        "<", "\\u003c"
    )  # so no name can end the script
    return f'<div class="{kind}"><script type="application/json">{text}</script></div>'
