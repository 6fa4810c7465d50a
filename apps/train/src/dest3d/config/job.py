"""What a run is asked to do, and its config.yaml."""

import json
from collections.abc import Container
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args, get_type_hints

from dest3d.errors import UsageError
from dest3d.config.plain import from_plain, overlaid
from dest3d.config.presets import PRESETS
from dest3d.config.settings import Settings
from dest3d.starter import names_starter
from detdata.files import reading, require_format, write_text
from detdata.settings import FileSettings

FORMAT_VERSION = 1

PARTS = {"backbone": (), "head": ("width", "queries"), "decoder": ("layers", "heads")}
"""The parts that can be swapped for another kind, with the settings that outlast the swap."""


@dataclass(frozen=True, kw_only=True)
class Job(Settings, FileSettings):
    """Train a detector. Every setting of the preset is an option; --help shows its value."""

    preset: str = "dest_vdetr"
    """The model and recipe to start from. 'dest3d presets' lists them."""
    data: Path | None = None
    """Labelled scans, ScanNet or SUN RGB-D. Without it, a short trial on generated rooms."""
    classes: tuple[str, ...] = ()
    """The classes to learn, in this order. A label outside them is an error. By default, all."""
    init: Path | None = None
    """A model to fine-tune, such as starter. With --preset, only the layers that fit are taken."""
    init_backbone: Path | None = None
    """A model file to take only the backbone from."""

    def absolute(self) -> "Job":
        """The same job, from whichever folder it is run."""
        paths: dict[str, Any] = {
            name: path.absolute()
            for name, path in vars(self).items()
            if isinstance(path, Path) and (name == "data" or not names_starter(path))
        }
        return replace(self, **paths)


def job_from(settings: Settings, **more: Any) -> Job:
    return Job(**{f.name: getattr(settings, f.name) for f in fields(Settings)}, **more)


def write_config(path: Path, job: Job, record: dict[str, Any]) -> None:
    """`record` says what else shaped the run. Only its data's fingerprint is read back."""
    import yaml

    plain = json.loads(json.dumps(asdict(job.absolute()), default=str))
    document = {"format": FORMAT_VERSION, **plain, "record": record}
    write_text(
        path, yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)
    )


def read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    with reading(path, "YAML file"):
        document = dict(yaml.safe_load(path.read_bytes()))
        version = int(document.pop("format", FORMAT_VERSION))
    require_format(path, version, FORMAT_VERSION, "dest3d")
    return document


def read_config(path: Path) -> Job:
    """Read a run's config, or a shorter file that names a preset and what to change in it."""
    return job_with(
        {name: value for name, value in read_yaml(path).items() if name != "record"}, path
    )


def job_with(changes: dict[str, Any], source: object) -> Job:
    """The preset that `changes` names, with its other entries set. Names may be dotted."""
    tree = overlaid(changes)
    tree["preset"] = preset = str(tree.get("preset")).lower()
    if preset not in PRESETS:
        raise UsageError(f"{source} needs a line 'preset:' with one of {', '.join(PRESETS)}")
    kinds = {part: tree[part].get("kind") for part in PARTS if isinstance(tree.get(part), dict)}
    base = with_kinds(job_from(PRESETS[preset].settings), kinds, f"{source}: ")
    return from_plain(Job, overlaid(asdict(with_limits(base, tree)), tree), source)


def with_limits(job: Job, stated: Container[str]) -> Job:
    """Either limit, stated alone, sets the length of the run, so the other is lifted.

    `stated` names the settings that the caller will go on to set. Until then, a job needs a limit.
    """
    if "epochs" in stated and "max_time" not in stated:
        return replace(job, epochs=1, max_time=None)
    if "max_time" in stated and "epochs" not in stated:
        return replace(job, epochs=None, max_time="1s")
    return job


def with_kinds(job: Job, kinds: dict[str, Any], prefix: str) -> Job:
    """A swapped part starts from its own defaults, but keeps the sizes that the others rely on.

    `prefix` stands before a setting's name in an error.
    """
    parts = {part: getattr(job, part) for part in PARTS}
    for part, kind in kinds.items():
        if kind in (None, parts[part].kind):
            continue
        choices = {choice.kind: choice for choice in get_args(get_type_hints(Settings)[part])}
        if str(kind) not in choices:
            raise UsageError(
                f"{prefix}{part}.kind must be one of {', '.join(choices)}, not {kind!r}"
            )
        parts[part] = choices[kind](**{name: getattr(parts[part], name) for name in PARTS[part]})
    queries = min(parts["head"].queries, parts["backbone"].points)
    return replace(job, **parts | {"head": replace(parts["head"], queries=queries)})
