"""`dest3d presets`."""

from dataclasses import dataclass, replace

from dest3d.cli.options import parse
from dest3d.config.presets import PRESETS
from dest3d.config.settings import Settings


@dataclass(frozen=True)
class Options:
    """List each preset with its size, its recipe and the score that its paper reports."""


def main(arguments: list[str]) -> None:
    parse(Options, "presets", arguments)

    from dest3d.cli.console import print_table

    rows = [
        [
            name,
            f"{parameter_count(settings):,}",
            f"{settings.inputs.points:,}",
            str(settings.epochs or settings.max_time),
            str(settings.batch_size),
            f"{settings.optimizer.rate:g}",
            " / ".join(f"{score:.1f}" for score in published or ()),
        ]
        for name, (settings, published) in PRESETS.items()
    ]
    header = ["preset", "parameters", "points", "epochs", "batch", "rate", "paper's mAP"]
    print_table("For ScanNet's classes, or SUN RGB-D's where the name says so", header, rows)
    print("\nThe scores are the papers' best mAP@0.25 / mAP@0.5. They were not measured here.")


def parameter_count(settings: Settings) -> int:
    import torch

    from dest3d.model.network import Network
    from detheads import Task

    sunrgbd = settings.inputs.frame == "camera"
    settings = replace(
        settings, inputs=replace(settings.inputs, color=settings.inputs.color is not False)
    )
    with torch.device("meta"):
        network = Network(settings, Task([[1, 1, 1]] * (10 if sunrgbd else 18), sunrgbd))
    return sum(parameter.numel() for parameter in network.parameters())
