"""`dest3d view`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

import detdata
from dest3d.cli.options import parse
from dest3d.errors import UsageError
from detdata.files import require_replaceable, write_text
from detdata.settings import FileSettings


@dataclass(frozen=True, kw_only=True)
class Options(FileSettings):
    """Write a scan with its boxes as one HTML page, which needs no network."""

    scan: Positional[Path]
    boxes: Path | None = None
    """Predictions or labels. The scan's own labels, if it has any, are shown beside them."""
    out: Path | None = None
    """By default <stem>.html, here. With .ply, the scan with the boxes drawn in points."""
    overwrite: bool = False
    """Replace a page even if it was edited, or is not from dest3d."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "view", arguments)
    out = options.out or Path(f"{options.scan.stem}.html")
    if out.suffix.lower() != ".html" and (out.suffix.lower() != ".ply" or out.exists()):
        raise UsageError(
            f"{out} must end in .html, or be a new file that ends in .ply. Choose another --out"
        )

    require_replaceable(out, options.overwrite)

    from detdata.layouts.own import labels_of
    from detdata.placing import place
    from detdata.view.outlines import with_outlines

    scan = detdata.read_scan(options.scan)
    given = options.boxes and labels_of(options.scan, options, options.boxes)
    own = labels_of(options.scan, options)
    if given and own and own.labels.boxes.tolist() == given.labels.boxes.tolist():
        own = None
    first = given or own
    placement = (
        first.placement
        if first
        else detdata.Placement(options.up or scan.up or "z", options.units or scan.units or "m")
    )
    if out.suffix.lower() == ".ply":
        detdata.write_ply(out, with_outlines(scan, first.labels, placement.up) if first else scan)
    else:
        scene, placement = place(options.scan.name, scan, placement, "room")
        shown = [
            detdata.Labels(placement.boxes(one.labels.boxes), one.labels.names, one.labels.scores)
            for one in (given, own)
            if one
        ]
        view = detdata.scan_view(scene.xyz, scene.rgb, *shown)  # type: ignore[arg-type]
        write_text(out, detdata.page(options.scan.name, view))
    print(out)
