"""`dest3d features`."""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from dest3d.cli.options import parse
from dest3d.errors import UsageError
from detdata.files import require_replaceable, sealed, write_bytes
from detdata.settings import Units, Up


@dataclass(frozen=True, kw_only=True)
class Options:
    """Plot a fusion model's PointNet++ and encoder features by t-SNE, and print their ranges."""

    model: Positional[Path]
    """A model file or run folder of 3detr_m_add, 3detr_m_concat or 3detr_m_replace."""
    scan: Positional[Path]
    out: Path | None = None
    """The page to write. By default <stem>-features.html, here."""
    up: Up | None = None
    """The scan's vertical axis. By default what the file or the room shows, or else z."""
    units: Units | None = None
    """A name such as mm, or a unit's length in metres. Likewise, or else metres."""
    seed: int = 0
    """Of the draw of points, and of t-SNE."""
    overwrite: bool = False
    """Replace a page even if it was edited, or is not from dest3d."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise ValueError("seed must be at least 0, and under 2**32")


def main(arguments: list[str]) -> None:
    options = parse(Options, "features", arguments)
    out = options.out or Path(f"{options.scan.stem}-features.html")
    if out.suffix.lower() != ".html":
        raise UsageError(f"{out} must end in .html. Choose another --out")
    require_replaceable(out, options.overwrite)

    from dest3d import Detector
    from dest3d.cli.console import print_table, say
    from dest3d.evaluation.features import fusion_features, plot, range_of
    from detdata import place_scan

    detector = Detector.load(options.model)
    frame = detector.card.settings.inputs.frame
    scene, _ = place_scan(options.scan, frame, options.up, options.units)
    panels = fusion_features(detector, scene, options.seed)
    say("Running t-SNE twice")
    page = plot(f"Features of {options.scan.name}", panels, options.seed)
    write_bytes(out, sealed("<!doctype html><!-- {} -->\n", page.encode(errors="replace")))
    rows = [[panel.title, *map(range_of, panel.features.values())] for panel in panels]
    print_table("Ranges of the features", ["", *panels[0].features], rows)
    print(f"\nWrote {out}")
