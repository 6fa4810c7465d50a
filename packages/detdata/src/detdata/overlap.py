"""How far boxes overlap, and which predictions find a true box."""

import numpy as np
from numpy.typing import NDArray

from detdata.geometry import hulls, turn_matrix
from detdata.records import Floats, Labels, class_indices

MATCH_IOU = 0.25

_SQUARE = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0]])


def footprint(box: Floats) -> Floats:
    """(4, 3): the corners of a box's bottom, counter-clockwise."""
    return (_SQUARE - [0, 0, 0.5]) * box[3:6] @ turn_matrix(box[6]).T + box[:3]


def class_iou(a: Labels, b: Labels) -> Floats:
    """(n, m) intersection over union of boxes with z up, and 0 between two classes."""
    names = a.names + b.names
    same_class = class_indices(a.names, names)[:, None] == class_indices(b.names, names)
    first, second = hulls(a.boxes)[:, None], hulls(b.boxes)
    gaps = np.abs(first[..., :3] - second[:, :3]) - (first[..., 3:6] + second[:, 3:6]) / 2
    iou = np.zeros(same_class.shape)
    for i, j in np.argwhere(same_class & (gaps < 0).all(-1)):
        one, other = a.boxes[i].astype(float), b.boxes[j].astype(float)
        shared = _shared_area(one, other) * min(-gaps[i, j, 2], one[5], other[5])
        iou[i, j] = shared / (one[3:6].prod() + other[3:6].prod() - shared)
    return iou


def match_boxes(predicted: Labels, truth: Labels) -> NDArray[np.int64]:
    """(n,): the true box that each prediction finds, or -1, by the rule of mAP at IoU 0.25.

    The best scores choose first, so the result holds for any least score. Where no true box is
    turned, predictions count by their upright bounds.
    """
    matches = np.full(len(predicted.names), -1)
    if not truth.names:
        return matches
    if np.abs(np.sin(2 * truth.boxes[:, 6])).max() <= 1e-3:
        predicted = Labels(hulls(predicted.boxes), predicted.names, predicted.scores)
    iou = class_iou(predicted, truth)
    scores = np.ones(len(matches)) if predicted.scores is None else predicted.scores
    for row in np.argsort(-scores, kind="stable"):
        best = iou[row].argmax()
        if iou[row, best] > MATCH_IOU and best not in matches:
            matches[row] = best
    return matches


def _shared_area(a: Floats, b: Floats) -> float:
    """Clip one footprint by each side of the other, in the other's frame."""
    polygon = ((footprint(a) - b[:3]) @ turn_matrix(b[6]))[:, :2]
    for axis, sign in (0, 1), (0, -1), (1, 1), (1, -1):
        depths = b[3 + axis] / 2 - sign * polygon[:, axis]
        kept = []
        for end in range(len(polygon)):
            before, after = depths[end - 1], depths[end]
            if (before < 0) != (after < 0):
                step = polygon[end] - polygon[end - 1]
                kept.append(polygon[end - 1] + step * before / (before - after))
            if after >= 0:
                kept.append(polygon[end])
        polygon = np.reshape(kept, (-1, 2))
    x, y = polygon.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
