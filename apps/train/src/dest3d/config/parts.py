"""What a backbone, a head and a decoder must provide, and the registry of their kinds.

A part is a frozen dataclass of settings that derives from one of the three classes here, names
itself in a field `kind`, and builds its module. docs/extending.md describes the modules.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass, replace
from importlib.metadata import entry_points
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Self

from dest3d.config.serialization import from_plain
from dest3d.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor, nn

    from detheads import Head, Task

ENTRY_POINTS = "dest3d.parts"


class Part(ABC):
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    role: ClassVar[str]
    kept_in_swap: ClassVar[tuple[str, ...]] = ()
    """The settings that another kind takes over, where both have them."""
    kind: Any

    @abstractmethod
    def toy(self) -> Self:
        """The same kind of part, so small that a training step takes milliseconds."""

    def resized(self, **sizes: Any) -> Self:
        """With new values for those of the named settings that this kind has."""
        part: Any = self
        return replace(part, **{name: sizes[name] for name in _field_names(part) if name in sizes})


class BackbonePart(Part):
    """Its settings have `width` and `points`: the channels and the number of its scene points."""

    role = "backbone"
    is_sparse: ClassVar[bool] = False
    """A sparse backbone needs input features, and its shapes change with each scan."""

    if TYPE_CHECKING:

        @property
        def width(self) -> int: ...
        @property
        def points(self) -> int: ...

    @abstractmethod
    def build(self, features: int) -> nn.Module:
        """A module from a list of (N, 3 + features) clouds to `pcbackbones.ScenePoints`."""

    def count_voxels(self, cloud: Tensor) -> tuple[int, ...]:
        """Sizes that a loader can find on the CPU, to spare a GPU the wait for them.

        If there are any, the module gets each cloud's as a second argument.
        """
        return ()

    def toy(self) -> Self:
        return self.resized(width=16)


class HeadPart(Part):
    """Its settings have `width` and `queries`: the channels and the number of its queries."""

    role = "head"
    kept_in_swap = ("width", "queries")
    needs_decoder: ClassVar[bool] = True
    """False if it predicts classes and boxes before any decoder layer."""
    skips_empty_scenes: ClassVar[bool] = False
    """Whether its published protocol leaves out a benchmark's scenes that have no box."""

    if TYPE_CHECKING:

        @property
        def width(self) -> int: ...
        @property
        def queries(self) -> int: ...

    @abstractmethod
    def build(self, inputs: int, layers: int, task: Task) -> Head:
        """A head for a backbone of width `inputs` and a decoder of that many layers."""

    def toy(self) -> Self:
        return self.resized(width=16, queries=12)


class DecoderPart(Part):
    """Its settings have `layers`, and `heads` if its width must be a multiple of them."""

    role = "decoder"
    kept_in_swap = ("layers", "heads")

    if TYPE_CHECKING:

        @property
        def layers(self) -> int: ...

    @abstractmethod
    def build(self, width: int, queries: int) -> nn.Module:
        """A module from `(scene, states, points, boxes, refine, bounds)` to `(states, scenes)`."""

    @property
    def updates_scene(self) -> bool:
        """Whether it returns new scene features, which then get DEST's objectness loss."""
        return False

    def toy(self) -> Self:
        return self.resized(layers=max(2, self.layers // 4), heads=2)


ROLES = {part.role: part for part in (BackbonePart, HeadPart, DecoderPart)}


_kinds: dict[str, dict[str, type[Part]]] = {role: {} for role in ROLES}


def register[AnyPart: type[Part]](part: AnyPart) -> AnyPart:
    """Make a part's settings class known to options, config files and model files.

    It returns the class, so it also serves as a decorator.
    """
    is_part = isinstance(part, type) and issubclass(part, tuple(ROLES.values()))
    kind = getattr(part, "kind", None)
    if not is_part or not isinstance(kind, str) or "kind" not in _field_names(part):
        raise TypeError(
            f"{part!r} must be a dataclass that derives from dest3d.BackbonePart, HeadPart or "
            "DecoderPart, and has a field `kind` with its name as the default"
        )
    known = _kinds[part.role].get(kind, part)
    if repr(known) != repr(part):  # by name, since a notebook's cell may define a class again
        raise ValueError(f"{known!r} is already the {part.role} {kind!r}. Choose another kind")
    _kinds[part.role][kind] = part
    return part


def _field_names(part: Any) -> list[str]:
    return [field.name for field in fields(part)] if is_dataclass(part) else []


def find_part(role: str, kind: object, source: object, provider: object = None) -> type[Part]:
    """The settings class of a kind. Only installed entry points are imported, never `kind` itself.

    Args:
        source: the file or option to name in an error.
        provider: the distribution that a model file says the part came from.
    """
    kinds, kind = _kinds[role], str(kind)
    if kind not in kinds:
        for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda e: e.name != kind):
            try:
                register(entry.load())
            except Exception as error:
                raise UsageError(
                    f"The installed part {entry.value} cannot be loaded ({error}). "
                    "Repair or uninstall its package"
                ) from error
            if kind in kinds:
                break
    if kind not in kinds:
        package = f"the package {provider!r}" if provider else "the package that provides it"
        raise UsageError(
            f"{source}: {role}.kind is {kind!r}, which is not one of {', '.join(kinds)}. "
            f"Install {package}, or give its settings class to dest3d.register"
        )
    return kinds[kind]


def providers_of(*parts: Part) -> dict[str, str]:
    """By role, the distribution whose entry point names a part, where there is one."""
    providers = {}
    for entry, part in product(entry_points(group=ENTRY_POINTS), parts):
        is_in_module = f"{type(part).__module__}.".startswith(f"{entry.module}.")
        if entry.dist and is_in_module and entry.attr == type(part).__name__:
            providers[part.role] = entry.dist.name
    return providers


def with_parts(tree: dict[str, Any], source: object, providers: dict[str, str]) -> dict[str, Any]:
    """Plain settings, with each part's table turned into the settings class that it names."""
    parts = {}
    for role in ROLES:
        if isinstance(table := tree.get(role), dict):
            part = find_part(role, table.get("kind"), source, providers.get(role))
            parts[role] = from_plain(part, table, source, at=role)
    return tree | parts
