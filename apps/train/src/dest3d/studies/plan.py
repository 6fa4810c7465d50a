"""A study's file, and the runs that it stands for."""

import re
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, Literal, NamedTuple

from dest3d.config.job import Job, read_yaml, resolve
from dest3d.config.serialization import from_plain, overlaid
from dest3d.config.toys import toy_of
from dest3d.errors import UsageError

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
MAX_RUNS = 10_000


@dataclass(frozen=True, kw_only=True)
class Study:
    """Every variant is run at every point of the grid, with every seed."""

    __pydantic_config__ = {"extra": "forbid", "coerce_numbers_to_str": True}  # noqa: RUF012

    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    """Of all runs, by their dotted names. This, a variant or the grid must name the preset."""
    variants: dict[str, dict[str, Any] | None] = field(default_factory=lambda: {"": None})
    grid: dict[str, list[Any]] = field(default_factory=dict)
    seeds: list[int] = field(default_factory=lambda: [0])
    trials: int = 1
    """Evaluations of each model."""
    published: dict[str, list[str]] = field(default_factory=dict)
    """The paper's figures for a variant, at each point of the grid."""
    published_on: Literal["ScanNet", "SUN RGB-D"] = "ScanNet"


class Row(NamedTuple):
    variant: str
    point: dict[str, Any]
    published: str
    runs: dict[str, Job]
    """By the name of the run's folder."""


def read_study(name: str) -> tuple[Study, Path]:
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        raise UsageError(
            f"There is no study {name!r}. Give a YAML file, or one of {', '.join(BUILT_IN)}"
        )
    return from_plain(Study, read_yaml(path), path), path


def rows_of(
    study: Study, source: Path, overrides: dict[str, Any], pretrained: Path | None, toy: bool
) -> list[Row]:
    """`init_backbone: PRETRAINED` in a study stands for the model that the user gives."""
    count = prod(map(len, [study.variants, study.seeds, *study.grid.values()]))
    if not 0 < count <= MAX_RUNS:
        raise UsageError(f"{source} has {count:,} runs. A study takes from 1 to {MAX_RUNS:,}")

    rows, taken = [], set()
    for variant, changes in study.variants.items():
        for index, values in enumerate(product(*study.grid.values())):
            point, runs = dict(zip(study.grid, values, strict=True)), {}
            settings = overlaid(study.settings, changes or {}, point, overrides)
            if settings.get("init_backbone") == "PRETRAINED":
                if pretrained is None:
                    raise UsageError(
                        f"{source.stem} needs --pretrained, with a GroupFree model file"
                    )
                settings["init_backbone"] = pretrained.absolute()
            for seed in study.seeds:
                job = resolve(settings | {"seed": seed}, f"{source}, {variant or 'its settings'}")
                words = [
                    variant,
                    *(f"{name} {value}" for name, value in point.items()),
                    f"seed {seed}",
                ]
                name = re.sub(r"[^\w.]+", "-", " ".join(words).casefold()).strip("-.")
                if name in taken:
                    raise UsageError(
                        f"{source} has two runs that would be called {name}. Rename one"
                    )
                taken.add(name)
                runs[name] = toy_of(job) if toy else job
            published = study.published.get(variant, [])
            rows.append(Row(variant, point, "".join(published[index : index + 1]), runs))
    return rows
