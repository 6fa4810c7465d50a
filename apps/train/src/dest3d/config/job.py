"""What a run is asked to do, from a preset, options or a file; and its config.yaml."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from dest3d.config.card import read_card
from dest3d.config.parts import ROLES, Part, find_part, with_parts
from dest3d.config.presets import PRESETS
from dest3d.config.serialization import from_plain, overlaid
from dest3d.config.settings import LENGTHS, Settings
from dest3d.errors import UsageError
from dest3d.starter import names_starter
from detdata.files import reading, require_format, write_text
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
    """`record` says what else shaped the run. Only what it says of the data is read back."""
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
    return resolve({name: v for name, v in read_yaml(path).items() if name != "record"}, path)


def preset(name: str, changes: Mapping[str, Any] | None = None) -> Job:
    """A preset's settings, for `train`.

    Args:
        changes: new values by dotted name, such as `{"epochs": 25, "head.queries": 128}`. A value
            may be a whole record of settings, such as a part's.
    """
    plain = {
        key: asdict(value) if is_dataclass(value) and not isinstance(value, type) else value
        for key, value in (changes or {}).items()
    }
    return resolve(plain | {"preset": name}, "dest3d.preset")


def resolve(changes: dict[str, Any], source: object, base: Job | None = None) -> Job:
    """Apply changes, by dotted name, to `base` or else to the preset that they name.

    Options, config files, studies and `preset` all come this way. An error names `source`.
    """
    stated = overlaid(changes)
    if base is None:
        stated["preset"] = str(stated.get("preset")).lower()
        base = _preset_named(stated, source)
    tree = asdict(base)

    if any(stated.get(limit) is not None for limit in LENGTHS):  # then the base's do not hold
        tree |= dict.fromkeys(LENGTHS)

    kinds = _kinds_in(stated)
    parts = {role: _swapped(getattr(base, role), kinds.get(role), source) for role in ROLES}
    tree |= {role: asdict(part) for role, part in parts.items()}
    tree["head"]["queries"] = min(parts["head"].queries, parts["backbone"].points)
    return from_plain(Job, with_parts(overlaid(tree, stated), source, {}), source)


def _preset_named(stated: dict[str, Any], source: object) -> Job:
    name = stated["preset"]
    if name not in PRESETS:
        raise UsageError(f"{source} must name a preset, one of {', '.join(PRESETS)}")
    job = job_from(PRESETS[name].settings, preset=name)
    # A run's own config states every part, and must not depend on a file that may be gone.
    if name != "finetune" or not stated.get("init") or len(_kinds_in(stated)) == len(ROLES):
        return job
    model = read_card(Path(str(stated["init"]))).settings
    model = replace(model, rotated=None, inputs=replace(model.inputs, ceiling=None))
    return replace(job, **vars(model))


def _kinds_in(stated: dict[str, Any]) -> dict[str, Any]:
    tables = {role: stated[role] for role in ROLES if isinstance(stated.get(role), dict)}
    return {role: table["kind"] for role, table in tables.items() if "kind" in table}


def _swapped(part: Part, kind: object, source: object) -> Any:
    """Another kind starts from its own defaults, but keeps the sizes that the others rely on."""
    if kind in (None, part.kind):
        return part
    sizes = {name: value for name, value in vars(part).items() if name in part.kept_in_swap}
    try:
        return find_part(part.role, kind, source)().resized(**sizes)
    except TypeError as error:
        raise UsageError(f"Every setting of the {part.role} {kind!r} needs a default") from error
