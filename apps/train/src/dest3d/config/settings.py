"""A model's settings and a run's. Importing them needs no torch."""

import re
from dataclasses import dataclass, fields
from typing import Literal

from dest3d.config import builtin  # noqa: F401  (it registers our own parts)
from dest3d.config.hardware import Precision
from dest3d.config.parts import ROLES, BackbonePart, DecoderPart, HeadPart
from dest3d.config.serialization import flatten
from detdata.settings import AugmentSettings, InputSettings, RoomSettings
from detheads.settings import PostprocessSettings

_LIMITS = {
    **dict.fromkeys(["width", "widths"], 2048),
    **dict.fromkeys(["hidden", "state_hidden", "queries"], 16_384),
    **dict.fromkeys(["layers", "blocks", "heads", "memory_layers", "multiplier"], 64),
    **dict.fromkeys(["scan_conv", "ffn_conv", "heading_bins", "neighbors"], 1024),
    **dict.fromkeys(["points", "eval_points", "train", "val"], 10_000_000),
}
"""By a setting's last name. A damaged file must not ask for all of a machine's memory."""

LENGTHS = "epochs", "steps", "max_time"
"""The settings that limit a run."""


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """One choice for each part. Any backbone goes with any head and any decoder."""

    __pydantic_config__ = {"extra": "forbid", "arbitrary_types_allowed": True}  # noqa: RUF012

    inputs: InputSettings = InputSettings()
    backbone: BackbonePart
    head: HeadPart
    decoder: DecoderPart
    postprocess: PostprocessSettings = PostprocessSettings()
    rotated: bool | None = None
    """Whether boxes turn. None: if the training data's do."""
    facing: bool = True
    """Whether a yaw says which way an object faces. If not, it is that of the box's longer side,
    which is quicker to learn and asks nothing of how the labels were drawn."""
    scene_weight: float = 1.0
    """Weight of the objectness loss on scene features that the decoder updates."""
    mirrors: Literal[1, 2, 4] = 1
    """Mirror images of a scan whose boxes are pooled, at that many times the cost."""

    def __post_init__(self) -> None:
        for role, base in ROLES.items():
            if not isinstance(getattr(self, role), base):
                raise ValueError(f"{role} must derive from dest3d.{base.__name__}")
        for name, value in flatten(self).items():
            most = _LIMITS.get(name.rpartition(".")[2])
            values = value if isinstance(value, tuple) else [value]
            if most and any(isinstance(one, int | float) and one > most for one in values):
                raise ValueError(f"{name} must be at most {most:,}, not {value}")
        if self.head.queries > self.backbone.points:
            raise ValueError(
                f"head.queries, {self.head.queries}, must not exceed the backbone's "
                f"{self.backbone.points} scene points"
            )
        if self.head.width % getattr(self.decoder, "heads", 1) or self.head.width % 2:
            raise ValueError("head.width must be even, and a multiple of decoder.heads")
        if self.head.needs_decoder and self.decoder.layers < 1:
            raise ValueError(f"the {self.head.kind} head needs a decoder with at least one layer")


@dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    """Times are shares of the whole run, so a shorter run keeps the schedule's shape."""

    method: Literal["adamw", "muon"] = "adamw"
    """muon orthogonalises the steps of the hidden matrices, and leaves the rest to AdamW."""
    rate: float = 7e-4
    decoder_factor: float = 1.0
    """The decoder's rate, as a share of the rest's."""
    class_factor: float = 1.0
    """Likewise for the dense head's class scores."""
    new_class_factor: float | None = None
    """In its place, if the model of --init lacks a class, which is then learnt from nothing."""
    weight_decay: float = 0.1
    clip: float | None = 0.1
    """The largest norm of the gradient, if there is a limit."""
    warmup: float = 9 / 540
    drops: tuple[float, ...] = ()
    """When the rate falls tenfold. With none, it follows a cosine down to 1e-6."""
    momentum_halving: float | None = None
    """If given, BatchNorm's momentum starts at 0.5 and halves this often, down to 0.001."""

    def __post_init__(self) -> None:
        if (
            min(self.rate, 1 if self.clip is None else self.clip) <= 0
            or min(self.weight_decay, self.decoder_factor, self.class_factor) < 0
            or (self.new_class_factor or 0) < 0
        ):
            raise ValueError("rate and clip must be positive, and the decay and factor at least 0")
        if not all(0 <= share <= 1 for share in (self.warmup, *self.drops)):
            raise ValueError("warmup and drops are shares of the run, from 0 to 1")
        if self.momentum_halving is not None and not 0 < self.momentum_halving <= 1:
            raise ValueError("momentum_halving is a share of the run, above 0 and at most 1")


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    """A model with its recipe."""

    epochs: int | None = 540
    steps: int | None = None
    """A run ends at the first of epochs, steps and max_time. With none, its data decides."""
    max_time: str | None = None
    """Such as 90s, 5m or 1h30m, counted from the first step. The schedule is fitted to it."""
    batch_size: int = 8
    """Scenes a step, over all devices."""
    seed: int = 0
    data_fraction: float = 1.0
    """Train on this share of the training scenes: the first ones."""
    validate_every: int = 10
    """Epochs. A run without epochs validates after each quarter."""
    precision: Precision = "float32"
    """tf32 and bf16 are quicker on an NVIDIA GPU from 2020 or later."""
    checkpointing: bool | None = None
    """Compute activations again in the backward pass, to save memory. None: if need be."""
    accumulate: int | None = None
    """Take each device's batch in this many parts. BatchNorm then sees less. None: if need be."""
    sync_batchnorm: bool = True
    """Whether BatchNorm pools its statistics over GPUs."""
    freeze_batchnorm: bool = False
    """Keep BatchNorm's statistics as --init has them, since a few scans would give poor ones."""
    optimizer: OptimizerSettings = OptimizerSettings()
    augment: AugmentSettings = AugmentSettings()
    rooms: RoomSettings = RoomSettings()
    """The generated rooms that stand in for --data."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("epochs", "steps", "batch_size", "validate_every", "accumulate"):
            if (count := getattr(self, name)) is not None and count < 1:
                raise ValueError(f"{name} must be at least 1")
        if not 0 < self.data_fraction <= 1 or self.seed < 0 or self.seconds == 0:
            raise ValueError(
                "data_fraction must be in (0, 1], max_time above 0 and seed at least 0"
            )

    @property
    def seconds(self) -> float | None:
        if self.max_time is None:
            return None
        number = r"(?:(\d+(?:\.\d+)?)\s*{}\s*)?"
        match = re.fullmatch("".join(map(number.format, "dhms")), self.max_time.strip().lower())
        if not match:
            raise ValueError(f"max_time must look like 90s, 5m or 1h30m, not {self.max_time!r}")
        units = (86400, 3600, 60, 1)
        return sum(float(n or 0) * unit for n, unit in zip(match.groups(), units, strict=True))

    @property
    def model(self) -> ModelSettings:
        return ModelSettings(**{f.name: getattr(self, f.name) for f in fields(ModelSettings)})
