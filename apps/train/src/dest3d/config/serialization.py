"""Settings records as plain data: reading, merging and comparing them."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from typing import Any

from dest3d.errors import UsageError


def from_plain[Record](kind: type[Record], plain: Any, source: object, at: str = "") -> Record:
    """Build a settings record from what JSON or YAML gave, checking every name and value.

    An error names `source`, and the setting's dotted name under `at`.
    """
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(plain)  # type: ignore[arg-type]
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, [at, *fault["loc"]])).strip(".") or "the top"
        reason = fault["msg"].removeprefix("Value error, ")
        raise UsageError(f"{source}, at {name}: {reason}. Correct it") from error


@cache
def _adapter(kind: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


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
