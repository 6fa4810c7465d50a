import math

import pytest
import torch

from detheads import DenseHead, DenseSettings, Targets, Task, box_iou

BOXES = torch.tensor([[0, 0, 0.4, 1.6, 0.6, 0.8, 0.5], [2.5, 1, 0.5, 0.5, 0.9, 1, -1.2]])
LABELS = torch.tensor([2, 0])


def scene():
    torch.manual_seed(0)
    clutter = torch.rand(40, 3) * torch.tensor([6, 6, 0.01]) - torch.tensor([2, 2, 0.3])
    own = BOXES[:, None, :3] + 0.4 * (torch.rand(2, 12, 3) - 0.5)
    points = torch.cat([own.flatten(0, 1), clutter])[None]
    return points, torch.randn(1, 64, 16), torch.stack(points.aminmax(dim=1), 1)


def run(head, given):
    selection = head.select(*given)
    return selection, [head.predict(0, selection.states, selection)]


def new_head(rotated=True):
    return DenseHead(16, 1, Task([[1, 1, 1]] * 3, rotated), DenseSettings(width=32, queries=12))


def test_it_learns_turned_boxes_and_scores_them_by_their_overlap():
    given, head, targets = scene(), new_head(), Targets.pad([BOXES], [LABELS])
    optimizer = torch.optim.Adam(head.parameters(), 1e-2)
    for step in range(250):
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / 250)
        optimizer.zero_grad()
        head.loss(*run(head, given), targets).total.backward()
        optimizer.step()
    found = head.proposals(run(head, given)[1][0])
    boxes, scores, classes = (part[0].detach() for part in found[:3])
    overlap, best = box_iou(BOXES, boxes).max(1)
    assert overlap.min() > 0.8 and scores[best].min() > 0.6
    assert classes[best].argmax(-1).tolist() == LABELS.tolist()
    assert boxes[:, 6].abs().max() <= math.pi / 4


def test_the_loss_does_not_care_which_side_of_a_box_is_its_front():
    given, head = scene(), new_head()
    other_way = BOXES[:, [0, 1, 2, 4, 3, 5, 6]] + torch.tensor([0] * 6 + [math.pi / 2])
    one, other = (
        head.loss(*run(head, given), Targets.pad([boxes], [LABELS])).total
        for boxes in (BOXES, other_way)
    )
    assert one.item() == pytest.approx(other.item(), rel=1e-4)


@pytest.mark.parametrize("rotated", [False, True])
def test_a_scene_without_boxes_only_lowers_the_scores(rotated):
    head = new_head(rotated)
    terms = head.loss(*run(head, scene()), Targets.pad([BOXES[:0]], [LABELS[:0]]))
    terms.total.backward()
    assert terms.classes > 0 and terms.center == terms.giou == 0
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


def test_the_copies_that_fill_up_a_small_scene_are_no_queries_and_cost_nothing():
    (points, features, bounds), head = scene(), new_head().eval()
    targets = Targets.pad([BOXES], [LABELS])
    best = head.select(points, features, bounds).index[0, 0].item()
    rows = [*range(best), *range(best + 1, 64), best]
    plain, filled = (
        run(head, (points[:, own], features[:, own], bounds)) for own in (rows, rows + [best] * 30)
    )
    assert filled[0].index.tolist() == plain[0].index.tolist()
    torch.testing.assert_close(head.loss(*filled, targets).total, head.loss(*plain, targets).total)
