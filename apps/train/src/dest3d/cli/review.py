"""`dest3d review`."""

import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

import detdata
from dest3d.cli.options import parse
from dest3d.config.hardware import Device
from detdata.settings import ScanSettings


@dataclass(frozen=True, kw_only=True)
class Options(ScanSettings, Device):
    """Correct or draw boxes in a browser. Each change is saved beside its scan, as <stem>.json."""

    folder: Positional[Path]
    """It holds the scans, at any depth."""
    model: Path | None = None
    """A model file, a run folder, or starter. Scans without labels start from its boxes."""
    min_score: float | None = None
    """Of the model's boxes. By default the model's own."""
    port: int = 0
    """On 127.0.0.1. By default any free one."""
    browser: bool = True
    """Open the editor, as well as printing its address."""

    def __post_init__(self) -> None:
        if not (0 <= (self.min_score or 0) <= 1 and 0 <= self.port < 2**16):
            raise ValueError("--min-score must be from 0 to 1, and --port from 0 to 65535")


def main(arguments: list[str]) -> None:
    options = parse(Options, "review", arguments)

    from dest3d.cli.console import say

    with ExitStack() as stack:
        model = _load(options, options.model, stack) if options.model else ()
        review = detdata.Review(options.folder, options, *model)
        address = stack.enter_context(detdata.serve(review, options.port))
        with suppress(KeyboardInterrupt):
            print(address, flush=True)
            say("Open that address to review the scans. Changes are saved at once; Ctrl-C ends it.")
            if options.browser:  # some browsers return only when they are closed
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            _wait_for_ctrl_c()
    done = sum(progress.state == "done" for progress in review.progress.values())
    say(f"{done} of {len(review.scans)} scans are done. To fine-tune on the labelled ones:")
    say(f"  dest3d train --init {options.model or 'starter'} --data {options.folder}")


def _wait_for_ctrl_c() -> None:
    while True:
        time.sleep(60)  # on Windows, Ctrl-C cannot end a wait for a lock


def _load(
    options: Options, model: Path, stack: ExitStack
) -> tuple[Callable[[Path], "detdata.Labels"], tuple[str, ...]]:
    """The model's way to label a scan, and its classes. Its kernels are set until `stack` ends."""
    from dest3d.cli.backends import use_backends
    from dest3d.model.detector import Detector

    device = options.accelerator()
    stack.enter_context(use_backends(options.backends, device))
    detector = Detector.load(model, device)
    least = detector.card.min_score if options.min_score is None else options.min_score

    def predict(scan: Path) -> detdata.Labels:
        frame = detector.card.settings.inputs.frame
        scene, placement = detdata.place_scan(scan, frame, options.up, options.units)
        boxes, names, scores = detector.find(scene, placement, least)
        return detdata.Labels(boxes, tuple(names), scores, placement.units, placement.up)

    return predict, detector.classes
