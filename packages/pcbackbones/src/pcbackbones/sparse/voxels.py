"""Sets of voxels, their coarser levels, and the neighbour maps between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pcbackbones.ops.convolution import KernelMap

# A voxel is one integer: its scene, then x, y and z. Sorting the integers sorts the voxels, and
# a neighbour is a constant away.
_BITS = 17
_SHIFTS = (2 * _BITS, _BITS, 0)
_ORIGIN = 1 << _BITS - 1
_REACH = _ORIGIN - 2
_MAX_SCENES = 1 << 63 - 3 * _BITS
_SPREAD = [
    (32, 0x001F00000000FFFF),
    (16, 0x001F0000FF0000FF),
    (8, 0x100F00F00F00F00F),
    (4, 0x10C30C30C30C30C3),
    (2, 0x1249249249249249),
]
"""Shifts and masks that put two zeros after each bit of a number."""


def _pack(scenes: Tensor, cells: Tensor) -> Tensor:
    x, y, z = (cells + _ORIGIN).unbind(1)
    return scenes << 3 * _BITS | x << 2 * _BITS | y << _BITS | z


@dataclass(frozen=True)
class Voxels:
    """The occupied cells of a batch of scenes, sorted by scene, x, y and z.

    Each map is built when it is first asked for, on the voxels' device. Offsets of a kernel are
    listed with x varying fastest, as in MinkowskiEngine.
    """

    keys: Tensor
    coarser_counts: tuple[int, ...] = ()
    """The sizes of the next levels, if they are known. Finding one out makes a GPU wait."""

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def scenes(self) -> Tensor:
        """(rows,): the scene of each voxel."""
        return self.keys >> 3 * _BITS

    @cached_property
    def cells(self) -> Tensor:
        """(rows, 3) integer positions."""
        return torch.stack([self.keys >> s & (1 << _BITS) - 1 for s in _SHIFTS], 1) - _ORIGIN

    @property
    def coarser(self) -> "Voxels":
        """The next level: the set of `floor(cell / 2)`."""
        return self._halved[0]

    @property
    def parents(self) -> Tensor:
        """(rows,): each voxel's row in the next level."""
        return self._halved[1]

    @cached_property
    def same_map(self) -> KernelMap:
        """A 3x3x3 kernel within this level."""
        return self._around(self.keys)

    @cached_property
    def down_map(self) -> KernelMap:
        """A 3x3x3 kernel of stride 2, to the next level."""
        return self._around(_pack(self.coarser.scenes, 2 * self.coarser.cells))

    @cached_property
    def skip_map(self) -> KernelMap:
        """A 1x1x1 kernel of stride 2. A coarser voxel reads only its lowest child, if it has it."""
        return KernelMap(self.down_map.sources[13:14], len(self), check=False)

    @cached_property
    def up_map(self) -> KernelMap:
        """A transposed 2x2x2 kernel, from the next level back to this one."""
        x, y, z = (self.cells & 1).unbind(1)
        is_octant = torch.arange(8, device=x.device)[:, None] == x + 2 * y + 4 * z
        return KernelMap(
            torch.where(is_octant, self.parents.int(), -1), len(self.coarser), check=False
        )

    @cached_property
    def _halved(self) -> tuple["Voxels", Tensor]:
        keys, order = _pack(self.scenes, self.cells >> 1).sort()
        coarser, _, is_first = _distinct(keys, self.coarser_counts)
        return coarser, torch.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1)

    def _around(self, centres: Tensor) -> KernelMap:
        steps = torch.arange(-1, 2, device=centres.device)
        columns = ((steps[:, None] << _BITS) + (steps << 2 * _BITS)).reshape(9, 1)
        wanted = centres + (columns - 1)
        # The three voxels of a column are neighbours in the list too, so one search finds them.
        at = torch.searchsorted(self.keys, wanted, out_int32=True)
        keys = torch.nn.functional.pad(self.keys, (0, 1), value=-1)
        planes = []
        for z in range(3):
            found = keys.index_select(0, at.flatten()).view(at.shape) == wanted + z
            planes.append(torch.where(found, at, -1))
            at = at + found
        return KernelMap(torch.cat(planes), len(self), check=False)


def _distinct(keys: Tensor, counts: tuple[int, ...]) -> tuple[Voxels, Tensor, Tensor]:
    """The voxels of sorted keys, and where each first occurs: as indices, and as booleans."""
    is_first = keys.diff(prepend=keys[:1] - 1) != 0
    first = (is_first.nonzero_static(size=counts[0]) if counts else is_first.nonzero())[:, 0]
    return Voxels(keys[first], counts[1:]), first, is_first


def voxelize(
    clouds: Sequence[Tensor], size: float, counts: tuple[int, ...] = ()
) -> tuple[Voxels, Tensor]:
    """Find the cells `floor(xyz / size)` that clouds occupy.

    Args:
        clouds: each (N, 3 or more), with xyz first. N may differ.
        size: the side of a voxel. Points must lie within 65,534 voxels of the origin.
        counts: the sizes of this level and the next, from an earlier call on the same clouds.

    Returns:
        The voxels, and for each the index of its first point in the concatenated clouds.
    """
    if len(clouds) > _MAX_SCENES or not all(len(cloud) for cloud in clouds):
        raise ValueError(f"a batch takes up to {_MAX_SCENES} clouds, and none may be empty")
    cells = _cells(torch.cat([cloud[:, :3] for cloud in clouds]), size)
    if not counts:
        _require_reach(cells.abs().max().item(), size)
    scenes = [torch.full((len(cloud),), s, device=cells.device) for s, cloud in enumerate(clouds)]
    keys, order = _pack(torch.cat(scenes), cells.long()).sort(stable=True)
    voxels, first, _ = _distinct(keys, counts)
    return voxels, order[first]


def level_sizes(cloud: Tensor, size: float, levels: int) -> tuple[int, ...]:
    """The voxels that a cloud has at each level, from one sort and one wait for its device."""
    if not len(cloud):
        raise ValueError("a cloud may not be empty")
    cells = _cells(cloud[:, :3], size)
    bits = cells.T.contiguous().long() + _ORIGIN
    for shift, mask in _SPREAD:
        bits = (bits | bits << shift) & mask
    # In Morton order, the points of a voxel stand together at every level.
    codes = bits[0] << 2 | bits[1] << 1 | bits[2]
    # NumPy sorts ten times as fast as torch does on a CPU.
    codes = torch.from_numpy(np.sort(codes.numpy())) if codes.is_cpu else codes.sort().values
    changes = codes[1:] ^ codes[:-1]
    sizes = 1 + (changes >= 8 ** torch.arange(levels, device=cloud.device)[:, None]).sum(1)
    reach = cells.abs().max().nan_to_num(_ORIGIN).clamp(max=_ORIGIN).long()
    farthest, *found = torch.cat([reach[None], sizes]).tolist()
    _require_reach(farthest, size)
    return tuple(found)


def _cells(xyz: Tensor, size: float) -> Tensor:
    xyz = xyz.detach().float()
    # A GPU would multiply by a plain number's reciprocal, and put some points in other cells.
    return (xyz / xyz.new_full((), size)).floor()


def _require_reach(farthest: float, size: float) -> None:
    if not farthest <= _REACH:
        raise ValueError(
            f"points must be finite and within {_REACH * size:g} of the origin at voxels of "
            f"{size:g}: move the cloud there, or use larger voxels"
        )
