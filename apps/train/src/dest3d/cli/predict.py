"""`dest3d predict`."""

import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from dest3d.cli.options import parse
from dest3d.config.hardware import Inference, products_in, require_precision
from dest3d.errors import UsageError
from detdata.exports import Format, export_labels, plan_exports
from detdata.files import DataError, require_replaceable, write_text
from detdata.settings import FileSettings, Units, Up

if TYPE_CHECKING:
    from dest3d.model.detector import Detector
    from detdata import Labels
    from detdata.layouts.own import Labelled


@dataclass(frozen=True, kw_only=True)
class Options(Inference):
    """Write each scan's boxes as <stem>.json, and a 3D view of them as <stem>.html."""

    model: Positional[Path]
    """A model file, a run folder, or starter for the model that comes with dest3d."""
    scans: Positional[tuple[Path, ...]]
    """Scans, or folders of them."""
    out: Path = Path("predictions")
    min_score: float | None = None
    """By default the model's own, which its training run picked."""
    up: Up | None = None
    """The scans' vertical axis. By default what the file or the room shows, or else z."""
    units: Units | None = None
    """Or a unit's length in metres. By default what the file or the room shows, or else m."""
    ply: bool = False
    """Also write <stem>.boxes.ply: the scan, with its boxes drawn in points."""
    export: tuple[Format, ...] = ()
    """Also write inventory.csv for all scans, or <stem>.glb, .dxf or .ifc for each."""
    tta: bool = False
    """Pool the boxes of each scan's four mirror images."""
    overwrite: bool = False
    """Replace files in --out even if they hold labels, were edited, or are not from dest3d."""

    def __post_init__(self) -> None:
        if not self.scans or not 0 <= (self.min_score or 0) <= 1:
            raise ValueError("give at least one scan, and a --min-score from 0 to 1")


def main(arguments: list[str]) -> None:
    options = parse(Options, "predict", arguments)

    from dest3d.cli.backends import use_backends
    from dest3d.cli.console import progress_bar, say
    from dest3d.model.detector import Detector

    scans = _scans(options.scans)
    stems = [scan.stem for scan in scans]
    plan_exports(stems, options.out, options.export, options.overwrite, scans)
    found = {}
    device = options.accelerator()
    require_precision(options.precision, device)
    with (
        use_backends(options.backends, device),
        products_in(options.precision),
        progress_bar() as bar,
    ):
        detector = Detector.load(options.model, device, options.precision)
        for scan in bar.track(scans, description="scans"):
            try:
                found[scan.stem] = _predict(detector, scan, options)
            except DataError as error:
                say(f"error: {error}")
    if found:
        for path in export_labels(found, options.out, options.export, options.overwrite):
            print(path)
    if failures := len(scans) - len(found):
        sys.exit(
            f"{failures} of {len(scans)} scans failed; the others are in {options.out}"
            if len(scans) > 1
            else 1
        )


def _scans(given: tuple[Path, ...]) -> list[Path]:
    from detdata.scans import SUFFIXES, scans_in

    by_stem: dict[str, Path] = {}
    for path in given:
        found = [path]
        if path.is_dir():
            found = scans_in(path) or (
                scans_in(path / "points") if (path / "points").is_dir() else []
            )
        if not found:
            raise UsageError(f"{path} holds no scan. Give files ending in {', '.join(SUFFIXES)}")
        for scan in found:
            other = by_stem.setdefault(scan.stem.casefold(), scan)
            if other != scan:
                raise UsageError(
                    f"{other} and {scan} would both write {scan.stem}.json. Run them apart"
                )
    return list(by_stem.values())


def _predict(detector: "Detector", scan: Path, options: Options) -> "Labels":
    """Write a scan's files, and say what was found. Returns the boxes of its label file."""
    from dest3d.cli.console import say
    from detdata import Labels, page, place_scan, read_scan, scan_view, write_labels, write_ply
    from detdata.labels.own import is_unedited_prediction
    from detdata.view import WEAKEST_SHOWN
    from detdata.view.outlines import with_outlines

    boxes_file, view_file, ply_file = (
        options.out / f"{scan.stem}.{suffix}" for suffix in ("json", "html", "boxes.ply")
    )
    if boxes_file.exists() and not options.overwrite and not is_unedited_prediction(boxes_file):
        raise DataError(
            f"{boxes_file} holds labels or edits. Choose another --out, or add --overwrite"
        )
    for path in [view_file, ply_file] if options.ply else [view_file]:
        require_replaceable(path, options.overwrite)

    beside = _labels_beside(scan, options)
    stated = beside.labels if beside else options
    up, units = options.up or stated.up, options.units or stated.units
    scene, placement = place_scan(scan, detector.card.settings.inputs.frame, up, units)
    for note in scene.notes:
        say(f"{scan} {note}")
    least = detector.card.min_score if options.min_score is None else options.min_score
    weakest = min(least, WEAKEST_SHOWN)
    boxes, labels, scores = detector.find(scene, placement, weakest, options.tta)
    names, count = tuple(labels), int((scores >= least).sum())
    kept = Labels(boxes[:count], names[:count], scores[:count], placement.units, placement.up)
    write_labels(boxes_file, kept)

    truth = Labels(scene.boxes, scene.names)
    if beside:
        truth = Labels(placement.boxes(beside.labels.boxes), beside.labels.names)
    found = Labels(placement.boxes(boxes), names, scores)
    view = scan_view(scene.xyz, scene.rgb, found, truth, least)
    write_text(view_file, page(scan.name, view))
    if options.ply:
        outlined = with_outlines(read_scan(scan), kept, placement.up)
        write_ply(ply_file, outlined)

    summary = ", ".join(f"{n} {name}" for name, n in Counter(kept.names).most_common())
    print(f"{boxes_file}: {summary or f'nothing scores {least} or more'}", flush=True)
    return kept


def _labels_beside(scan: Path, options: Options) -> "Labelled | None":
    """The scan's true boxes, to show in the view. A bad file must not stop prediction."""
    from dest3d.cli.console import say
    from detdata.layouts.own import labels_of

    try:
        found = labels_of(scan, FileSettings(up=options.up, units=options.units))
    except DataError as error:
        say(f"The view will not show the true boxes: {error}")
        return None
    return found if found and found.labels.scores is None else None
