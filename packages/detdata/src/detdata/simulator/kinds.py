"""The kinds of rooms, and what each is furnished with."""

from collections.abc import Callable
from typing import NamedTuple

from detdata.simulator import casework, clutter, openings, plumbing, seating
from detdata.simulator import groups as g
from detdata.simulator.pieces import Dice, Group

Arrangement = Callable[[Dice], Group]


class Kind(NamedTuple):
    """Each arrangement has the number of times that it is tried in a room of typical size."""

    share: float
    area: float
    """Square metres, typically."""
    free: dict[Arrangement, float]
    by_wall: dict[Arrangement, float]
    curtained: float = 0.08
    windows: float = 0.9
    doors: float = 1.4


_copier, _stool = g.alone(casework.copier), g.alone(seating.stool)
KINDS = {
    "bedroom": Kind(
        0.14,
        16,
        {},
        {g.bedside: 1.4, g.workstations: 0.7, g.dresser: 0.6, g.cabinets: 0.6, g.bookshelves: 0.25}
        | {g.television: 0.3, g.armchairs: 0.2, plumbing.fridge: 0.15, g.pictures: 0.5}
        | {openings.closet: 0.25},
        curtained=0.45,
    ),
    "hotel room": Kind(
        0.05,
        24,
        {},
        {g.bedside: 1.6, g.television: 0.9, g.workstations: 0.7, g.armchairs: 0.6, g.lounge: 0.25}
        | {g.pictures: 1.3, g.cabinets: 0.3, plumbing.fridge: 0.2, openings.closet: 0.2},
        curtained=0.9,
        windows=1.1,
    ),
    "hallway": Kind(
        0.025,
        13,
        {},
        {g.pictures: 1, g.bins: 0.7, g.board: 0.5, g.other_furniture: 0.4, g.side_table: 0.3},
        windows=0.5,
        doors=3.5,
    ),
    "living room": Kind(
        0.13,
        22,
        {g.lounge: 0.35, g.dining: 0.35},
        {g.lounge: 1, g.television: 0.6, g.armchairs: 0.5, g.bookshelves: 0.45, g.cabinets: 0.5}
        | {g.side_table: 0.4, g.pictures: 1, g.alone(casework.fireplace): 0.12},
        curtained=0.45,
    ),
    "lobby": Kind(
        0.08,
        36,
        {g.lounge: 0.7, g.armchairs: 1, g.dining: 0.6},
        {g.lounge: 0.8, g.armchairs: 1.6, g.side_table: 0.5, g.dining: 0.4, g.pictures: 0.4},
    ),
    "office": Kind(
        0.15,
        19,
        {g.desk_island: 0.2, g.dining: 0.25, g.workstations: 0.2},
        {g.workstations: 1.8, g.cabinets: 1.1, g.bookshelves: 0.6, g.board: 0.8, g.chairs: 0.4},
    ),
    "meeting room": Kind(
        0.09,
        28,
        {g.conference: 1, g.dining: 0.3},
        {g.board: 1.1, g.chairs: 0.7, g.television: 0.4, g.cabinets: 0.4, g.side_table: 0.4},
    ),
    "classroom": Kind(
        0.05,
        45,
        {g.classroom: 1.2, g.dining: 0.8, g.chairs: 0.8},
        {g.board: 1.5, g.workstations: 0.5, g.chairs: 0.6, g.cabinets: 0.4},
    ),
    "kitchen": Kind(
        0.1,
        14,
        {plumbing.island: 0.2, g.dining: 0.5},
        {plumbing.kitchen_run: 1.9, plumbing.fridge: 0.55, g.dining: 0.3, g.bins: 0.6, _stool: 0.4},
        windows=0.5,
    ),
    "bathroom": Kind(
        0.13,
        5,
        {},
        {plumbing.bath: 0.8, plumbing.toilet: 1, plumbing.vanity: 0.7, plumbing.basins: 0.35},
        windows=0.2,
        doors=1.1,
    ),
    "washroom": Kind(
        0.03,
        14,
        {},
        {plumbing.stalls: 0.8, plumbing.basins: 1.1, plumbing.vanity: 0.4, g.bins: 0.7},
        windows=0.15,
    ),
    "library": Kind(
        0.025, 30, {g.bookshelves: 2, g.dining: 0.6}, {g.bookshelves: 3, g.armchairs: 0.5}
    ),
    "utility room": Kind(
        0.045,
        12,
        {},
        {
            _copier: 0.8,
            g.cabinets: 1.2,
            g.shelving: 1,
            g.laundry: 0.4,
            g.side_table: 0.6,
            g.bins: 1,
        },
        windows=0.3,
    ),
}
ANYWHERE: dict[Arrangement, float] = {
    g.bins: 0.6,
    g.pictures: 0.25,
    g.shelving: 0.35,
    g.other_furniture: 0.15,
    g.side_table: 0.12,
    g.chairs: 0.12,
    g.cabinets: 0.1,
    _stool: 0.1,
    g.alone(clutter.floor_thing): 2,
    g.alone(clutter.wall_thing, (0.7, 1.5)): 2.5,
    openings.niche: 0.12,
}
