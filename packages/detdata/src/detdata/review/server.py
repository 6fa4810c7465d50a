"""The editor's server. Only its own page, on this machine, can talk to it."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from flask import Blueprint, Flask, Response, abort, request
from pydantic import BaseModel, ConfigDict, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from detdata.files import DataError
from detdata.review import Draft, Review
from detdata.review.fitting import fit_box
from detdata.review.label_file import Box, Item
from detdata.view import STAGE_SCRIPTS, document
from detdata.view.cloud import cloud_bytes, cloud_layout, css_colours

MAX_SHOWN = 6_000_000
_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data:; connect-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Save(BaseModel):
    items: list[Item]
    done: bool
    version: str


class _Fit(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    box: Box
    turn: bool


@contextmanager
def serve(review: Review, port: int = 0) -> Iterator[str]:
    """Serve the editor from other threads, and give its address. Port 0 is any free one."""
    key, stop = secrets.token_urlsafe(16), threading.Event()
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise DataError(f"Port {port} is taken or not allowed. Choose another --port") from error
    with listener:
        app = _app(review, key)
        server = make_server(
            _LOOPBACK, port, app, threaded=True, request_handler=_Quiet, fd=listener.fileno()
        )
        threads = [
            threading.Thread(target=server.serve_forever, args=[0.1]),
            threading.Thread(target=review.predict_all, args=[stop]),
        ]
        for thread in threads:
            thread.start()
        try:
            yield f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{key}/"
        finally:
            stop.set()
            server.shutdown()
            for thread in threads:
                thread.join()


class _Quiet(WSGIRequestHandler):
    def log_request(self, *_: Any) -> None:
        pass


def _app(review: Review, key: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    # Any other host is a web site whose name was pointed at this machine.
    app.config.update(TRUSTED_HOSTS=[_LOOPBACK, "localhost"], MAX_CONTENT_LENGTH=64 << 20)
    app.register_blueprint(_routes(review), url_prefix=f"/{key}")

    @app.before_request
    def refuse_other_origins() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403)

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int, dict[str, str]]:
        text = f"{error.name}. Open the whole address that dest3d review printed"
        return text, error.code or 500, {"Content-Type": "text/plain"}

    @app.errorhandler(DataError)
    @app.errorhandler(ValidationError)
    def unusable(error: ValueError) -> tuple[bytes, int, dict[str, str]]:
        text = str(error).encode(errors="replace")
        return text, 422, {"Content-Type": "text/plain; charset=utf-8"}

    return app


def _routes(review: Review) -> Blueprint:
    routes = Blueprint("review", __name__)
    numbers = {scan: number for number, scan in enumerate(review.scans)}

    def scan_at(number: int) -> Path:
        return review.scans[number] if number < len(review.scans) else abort(404)

    @routes.get("/")
    def page() -> bytes:
        scripts = [*STAGE_SCRIPTS, "handles", "draft", "editor", "folder"]
        title = f"Review {review.folder.resolve().name}"
        text = document(title, '<div class="view review"></div>', scripts, connect="'self'")
        return f"<!doctype html>\n{text}".encode(errors="replace")

    @routes.get("/scans")
    def scans() -> dict[str, Any]:
        rows = [
            {"name": scan.relative_to(review.folder).as_posix(), "state": p[0], "certainty": p[1]}
            for scan, p in review.progress.items()
        ]
        queue = [numbers[scan] for scan in review.least_certain_first()]
        return {"scans": rows, "queue": queue, "colours": css_colours(review.classes)}

    @routes.post("/colours")
    def colours() -> list[tuple[str, str]]:
        return css_colours(map(str, request.get_json()))

    @routes.get("/scans/<int:number>")
    def boxes(number: int) -> dict[str, Any]:
        sheet, scene = review.open(scan_at(number)), review.scene(scan_at(number))
        return {
            "items": [item.model_dump() for item in sheet.draft.items],
            "done": sheet.draft.done,
            "version": sheet.version,
            "refusal": sheet.refusal,
            "notes": [f"This scan {note}." for note in scene.notes],
            "floors": [0, *map(float, scene.storeys)],
            "layout": cloud_layout(scene.xyz, MAX_SHOWN),
            "colours": css_colours(item.name for item in sheet.draft.items),
        }

    @routes.get("/scans/<int:number>/points")
    def points(number: int) -> Response:
        scene = review.scene(scan_at(number))
        content = cloud_bytes(scene.xyz, scene.rgb, MAX_SHOWN)
        return Response(content, mimetype="application/octet-stream")

    @routes.put("/scans/<int:number>")
    def save(number: int) -> dict[str, Any]:
        given = _Save.model_validate(request.get_json())
        draft = Draft(given.items, given.done)
        return {"version": review.save(scan_at(number), draft, given.version)}

    @routes.post("/scans/<int:number>/fit")
    def fit(number: int) -> dict[str, Any]:
        given, scene = _Fit.model_validate(request.get_json()), review.scene(scan_at(number))
        box = fit_box(scene.xyz, np.array(given.box), (0, *scene.storeys), given.turn)
        return {"box": None if box is None else box.tolist()}

    return routes
