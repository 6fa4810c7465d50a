"""Settings and conventions. Importing them is quick."""

from dataclasses import dataclass
from typing import Literal

Up = Literal["z", "y", "x", "-z", "-y", "-x"]
UnitName = Literal["m", "cm", "mm", "ft", "in"]
Units = UnitName | float
"""A name, or the unit's length in metres."""
Frame = Literal["room", "camera"]
"""room: the middle of the footprint at x = y = 0 and the floor at z = 0. camera: as given."""


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """What a scan and its label file leave unsaid."""

    up: Up | None = None
    """The scans' vertical axis. By default what they or their labels say, or else z."""
    units: Units | None = None
    """The scans' unit, or its length in metres. By default what they or their labels say, or m."""
    box_z: Literal["center", "bottom"] | None = None
    """What z is in MMDetection3D's text labels. By default, what fits the points."""


@dataclass(frozen=True, kw_only=True)
class FileSettings(ScanSettings):
    """What a data set's files leave unsaid."""

    label_version: Literal["v1", "v2"] | None = None
    """SUN RGB-D's. By default v1 if it is there, but v2 in MMDetection3D's layout."""
    clockwise: bool | None = None
    """Whether an old SUN RGB-D index of MMDetection3D has clockwise yaw."""
    rename: tuple[str, ...] = ()
    """Classes to rename or merge, such as armchair=chair stool=chair."""
    only: tuple[str, ...] = ()
    """The classes whose boxes are kept, after any renaming. By default all."""


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """What a network sees of a scene."""

    points: int = 100_000
    """Points drawn from a training scene."""
    eval_points: int | None = None
    """Points drawn in evaluation and prediction. None takes all."""
    color: bool | None = True
    """Whether the network sees colour. None: if the training data has it."""
    color_norm: Literal["scannet", "centered"] = "scannet"
    """Subtract ScanNet's mean colour, or mid-grey."""
    color_dropout: float = 0.0
    """The share of training scenes shown without colour. Above 0, scans need not have any."""
    xyz: bool = False
    """Give the position as a feature too, before the colour."""
    shape: bool = False
    """Give each point's height, a constant 1, and the direction of the surface around it."""
    frame: Frame = "room"
    """room: scans are centred, with the floor at z = 0. camera: they stay as given."""
    tile: float | None = None
    """Metres. Much larger scans are cut into pieces of this side. None: by the training rooms."""
    align: bool | None = None
    """Line a scan's walls up with the axes before predicting. None: if boxes are upright and the
    training scans are lined up."""
    ceiling: bool | None = None
    """Whether the network sees a scan's ceiling. None: if a training box hangs above 2 m."""

    def __post_init__(self) -> None:
        if self.points < 1 or (self.eval_points is not None and self.eval_points < 1):
            raise ValueError("points and eval_points must be positive")
        if self.tile is not None and not self.tile > 0:
            raise ValueError("tile must be positive")
        if not 0 <= self.color_dropout < 1:
            raise ValueError("color_dropout must be at least 0 and under 1")

    @property
    def needs_color(self) -> bool:
        return bool(self.color) and not self.color_dropout

    @property
    def features(self) -> int:
        """The channels that follow a point's position."""
        channels = [(3, self.xyz), (3, self.color), (6, self.shape)]
        return sum(count for count, is_given in channels if is_given)


@dataclass(frozen=True, kw_only=True)
class AugmentSettings:
    """The defaults are V-DETR's."""

    enabled: bool = True
    """If not, points are only drawn."""
    crop: tuple[float, float] | None = (0.5, 0.8)
    """The least share of each side that a crop keeps, and how alike two of the shares must be."""
    crop_points: int = 30_000
    """A crop must keep this many points."""
    flips: tuple[Literal["x", "y"], ...] = ("x", "y")
    """Each of these axes is mirrored half of the time."""
    turn: float = 5.0
    """The largest turn about z, in degrees."""
    turn_rotated: float | None = None
    """Takes the place of turn if boxes turn too, since then no turn spoils them."""
    any_turn: float = 0.0
    """If boxes turn too: the share of scenes that are turned by any angle."""
    quarter_turns: bool = False
    """Also turn half of the scenes by a right angle."""
    tilt: float = 0.0
    """The largest tilt, in degrees. Boxes stay level, so keep it small."""
    thinning: float = 0.0
    """The largest share of the drawn points that is given up, as in a sparser scan."""
    shift: float = 0.4
    """The largest shift along each axis, in metres."""
    scale: tuple[float, float] = (0.6, 1.4)

    def __post_init__(self) -> None:
        if not 0 < self.scale[0] <= self.scale[1] or min(self.turn, self.shift) < 0:
            raise ValueError("scale must be a positive range, and turn and shift at least 0")
        if not (0 <= self.any_turn <= 1 and 0 <= self.thinning < 1 and 0 <= self.tilt <= 10):
            raise ValueError("any_turn must be from 0 to 1, thinning under 1, and tilt up to 10")
        if self.crop is not None and not all(0 < share <= 1 for share in self.crop):
            raise ValueError("crop takes two shares, each above 0 and at most 1")


@dataclass(frozen=True, kw_only=True)
class RoomSettings:
    train: int = 512
    val: int = 32
    """This and the above: how many rooms each split has."""
    points: int = 50_000
    """The most points a room has."""
    rotated: bool = False
    """Whether furniture stands at any angle, with boxes that turn."""
    view: Frame = "room"
    """A whole room, scanned from several places, or what one camera sees."""
    seed: int = 0
    simulated: bool = False
    """Use the simulator's lived-in rooms, which carry over to real scans. Their boxes turn."""
    meshes: str | None = None
    """For the simulator: a folder of Sweet Home 3D libraries. Without it, furniture is built from
    parts alone."""
    epochs: int = 2
    """The simulator replaces its training rooms with new ones after this many epochs."""

    def __post_init__(self) -> None:
        if min(self.train, self.val, self.epochs) < 1 or self.points < 1000 or self.seed < 0:
            raise ValueError("train, val and epochs must be at least 1, points 1000, and seed 0")
        if self.simulated and self.view != "room":
            raise ValueError("the simulator scans whole rooms, so view must be room")
        if self.meshes and not self.simulated:
            raise ValueError("only the simulator uses meshes, so simulated must be true")
