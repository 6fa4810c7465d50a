"""What a run is asked to do, and its config.yaml."""

import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from dest3d.errors import UsageError
from dest3d.settings import Settings, from_plain
from detdata.files import reading, write_text
from detdata.settings import FileSettings

FORMAT_VERSION = 1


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
    """A model file to fine-tune. It may have other classes or another decoder."""
    init_backbone: Path | None = None
    """A model file to take only the backbone from."""

    def absolute(self) -> "Job":
        """The same job, from whichever folder it is run."""
        paths: dict[str, Any] = {
            k: v.absolute() for k, v in vars(self).items() if isinstance(v, Path)
        }
        return replace(self, **paths)


def job_from(settings: Settings, **more: Any) -> Job:
    return Job(**{f.name: getattr(settings, f.name) for f in fields(Settings)}, **more)


def write_config(path: Path, job: Job, record: dict[str, Any]) -> None:
    """`record` says what else shaped the run. It is for people, and is not read back."""
    import yaml

    plain = json.loads(json.dumps(asdict(job), default=lambda p: str(p.absolute())))
    document = {"format": FORMAT_VERSION, **plain, "record": record}
    write_text(
        path, yaml.safe_dump(document, sort_keys=False, default_flow_style=None, allow_unicode=True)
    )


def read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    with reading(path, "YAML file"):
        document = dict(yaml.safe_load(path.read_bytes()))
        version = int(document.pop("format", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise UsageError(
            f"{path} has format {version}, newer than {FORMAT_VERSION}. Upgrade dest3d"
        )
    return document


def read_config(path: Path) -> Job:
    """Read a run's config, or a shorter file that names a preset and what to change in it."""
    return job_with(
        {name: value for name, value in read_yaml(path).items() if name != "record"}, path
    )


def job_with(changes: dict[str, Any], source: object) -> Job:
    """The preset that `changes` names, with its other entries set. Names may be dotted."""
    from dest3d.presets import PRESETS

    preset = str(changes.get("preset")).lower()
    changes = changes | {"preset": preset}
    if preset not in PRESETS:
        raise UsageError(f"{source} needs a line 'preset:' with one of {', '.join(PRESETS)}")
    tree = asdict(PRESETS[preset].settings)
    if {"epochs", "max_time", "max-time"} & changes.keys():  # either limit alone sets the length
        tree |= {"epochs": None, "max_time": None}
    for name, value in changes.items():
        for part in reversed(str(name).replace("-", "_").split(".")):
            value = {part: value}
        tree = _merged(tree, value)
    return from_plain(Job, tree, source)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("kind", base.get("kind")) != base.get("kind"):
        return changes  # another kind of part starts from its own defaults
    return base | {name: _merged(base.get(name), value) for name, value in changes.items()}
