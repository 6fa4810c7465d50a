"""Settings records as plain data: reading, merging and comparing them."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, TypeVar

from dest3d.errors import UsageError

Record = TypeVar("Record")


def from_plain(kind: type[Record], plain: Any, source: object) -> Record:
    """Build a settings record from what JSON or YAML gave, checking every name and value."""
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(plain)
    except ValidationError as error:
        # A part is tried as each of its kinds. Only the errors of the kind that it names matter.
        faults = error.errors()
        others = {f["loc"][:-1] for f in faults if f["loc"][-1:] == ("kind",)}
        own = [f for f in faults if not any(f["loc"][: len(o)] == o for o in others)]
        fault = (own or faults)[0]
        name = ".".join(str(p) for p in fault["loc"] if not str(p).endswith("Settings"))
        raise UsageError(f"{source}, at {name or 'the top'}: {fault['msg']}. Correct it") from error


def overlaid(*layers: dict[str, Any]) -> dict[str, Any]:
    """One tree from several, of which the later win. Their top names may be dotted."""

    def merged(base: Any, changes: Any) -> Any:
        if not (isinstance(base, dict) and isinstance(changes, dict)):
            return changes
        return base | {name: merged(base.get(name), value) for name, value in changes.items()}

    tree: dict[str, Any] = {}
    for layer in layers:
        for name, value in layer.items():
            for part in reversed(str(name).replace("-", "_").split(".")):
                value = {part: value}
            tree = merged(tree, value)
    return tree


def flatten(settings: Any) -> dict[str, Any]:
    """Every setting by its dotted name."""

    def walk(tree: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in tree.items():
            if isinstance(value, dict):
                yield from walk(value, f"{prefix}{name}.")
            else:
                yield prefix + name, value

    return dict(walk(asdict(settings), ""))


def differences(settings: Any, base: Any) -> list[str]:
    """A line for each setting that is not as in `base`, leaving out those that `base` lacks."""
    new, old = flatten(settings), flatten(base)
    return [
        f"{name} is {new[name]}, not {old[name]}"
        for name in new
        if new[name] != old.get(name, new[name])
    ]
