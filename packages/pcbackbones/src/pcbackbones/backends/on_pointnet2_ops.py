"""The raw operators of pointnet2-ops. Its layers would not divide offsets by the radius."""

from pointnet2_ops import pointnet2_utils
from torch import Tensor


def sample(points: Tensor, count: int) -> Tensor:
    return pointnet2_utils.furthest_point_sample(points.contiguous(), count).long()


def ball_query(centers: Tensor, points: Tensor, radius: float, count: int) -> Tensor:
    return pointnet2_utils.ball_query(
        radius, count, points.contiguous(), centers.contiguous()
    ).long()
