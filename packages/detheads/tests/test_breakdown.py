import pytest
import torch

import detheads
from detheads import Detections
from detheads.breakdown import Mistake, diagnose_scene, error_breakdown


def cubes(*xs):
    return torch.tensor([[x, 0, 0, 1, 1, 1, 0] for x in xs], dtype=torch.float32).reshape(-1, 7)


def scene(found, truth):
    """Each is a list of (x, class), and the first of `found` scores best."""
    labels, true_labels = (torch.tensor([c for _, c in rows]).long() for rows in (found, truth))
    scores = 0.9 - 0.1 * torch.arange(len(found))
    detections = Detections(cubes(*(x for x, _ in found)), labels, scores)
    return diagnose_scene(detections, cubes(*(x for x, _ in truth)), true_labels)


@pytest.mark.parametrize(
    ("kind", "found", "mAP"),
    [
        (Mistake.WRONG_CLASS, [(0, 0), (5, 1)], 1 / 2),
        (Mistake.LOOSE_BOX, [(0, 0), (5.7, 0)], 1 / 2),
        (Mistake.DUPLICATE, [(0, 0), (0.1, 0), (5, 0)], 5 / 6),
        (Mistake.BACKGROUND, [(9, 0), (0, 0), (5, 0)], 2 / 3),
        (Mistake.MISSED, [(0, 0)], 1 / 2),
    ],
)
def test_a_lone_mistake_costs_all_that_is_lost(kind, found, mAP):
    result = error_breakdown([scene(found, [(0, 0), (5, 0)])], classes=2)
    assert result.mAP == pytest.approx(mAP)
    assert result.counts.tolist() == [[int(one == kind) for one in Mistake]]
    assert result.costs == pytest.approx([(1 - mAP) * (one == kind) for one in Mistake])


def test_counts_stop_at_the_least_score_and_empty_scenes_count():
    scenes = [scene([(5, 1), (0, 0)], [(0, 0), (5, 0)]), scene([(0, 1)], []), scene([], [(0, 2)])]
    result = error_breakdown(scenes, classes=3, min_score=0.85)
    assert result.counts.tolist() == [[1, 0, 0, 0, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
    assert result.confusions.tolist() == [[0, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert (result.found.tolist(), result.predicted.tolist()) == ([0, 0, 0], [0, 2, 0])
    assert result.costs == pytest.approx([0.25, 0, 0, 0, 0.5])


def test_it_agrees_with_the_score_and_no_correction_lowers_it():
    torch.manual_seed(0)
    low, high = torch.tensor([[0, 0, 0, 0.5, 0.5, 0.5, -3], [3, 3, 0.3, 1.5, 1.5, 1.5, 3]])
    cases = []
    for _ in range(6):
        boxes, labels = low + (high - low) * torch.rand(38, 7), torch.randint(3, (38,))
        cases.append((Detections(boxes[8:], labels[8:], torch.rand(30)), boxes[:8], labels[:8]))
    result = error_breakdown([diagnose_scene(*case) for case in cases], 3)
    score = detheads.average_precision([detheads.judge_scene(*case) for case in cases], 3)
    assert result.mAP == score.mean[0] and (result.costs > 0).all()
    assert result.found.sum() + result.counts[:, : Mistake.MISSED].sum() == 6 * 30
