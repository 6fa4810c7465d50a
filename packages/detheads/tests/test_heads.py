import pytest
import torch

import detheads as dh
from detheads.heading import decode_yaw, heading_losses
from detheads.heads.vdetr_loss import vdetr_matches


def make_head(family, task):
    small = {"width": 16, "queries": 12}
    if family == "vdetr":
        return dh.VDETRHead(8, 2, task, dh.VDETRSettings(anchors="class_mean", **small))
    if family == "groupfree":
        return dh.GroupFreeHead(8, 2, task, dh.GroupFreeSettings(**small))

    def first(points, count):
        return torch.arange(count).expand(len(points), -1)

    return dh.DETRHead(8, first, task, dh.DETRSettings(**small))


@pytest.mark.parametrize("family", ["vdetr", "groupfree", "3detr"])
@pytest.mark.parametrize(("classes", "rotated"), [(1, False), (3, True)])
@pytest.mark.parametrize("counts", [(0, 0), (1, 0), (200, 3)])
def test_any_number_of_boxes_and_classes_trains(family, classes, rotated, counts):
    torch.manual_seed(0)
    head = make_head(family, dh.Task([[1, 1, 1]] * classes, rotated))
    style = "3detr" if family == "3detr" else "groupfree"
    decoder = dh.TransformerDecoder(16, dh.TransformerSettings(style=style, layers=2, hidden=8))
    boxes = [(torch.rand(n, 7) + 0.1) * torch.tensor([1] * 6 + [rotated]) for n in counts]
    targets = dh.Targets.pad(boxes, [torch.randint(classes, (n,)) for n in counts])

    points, bounds = torch.rand(2, 40, 3), torch.tensor([[[0.0] * 3, [1.0] * 3]] * 2)
    chosen = head.select(points, torch.randn(2, 40, 8), bounds)
    decoded = decoder(chosen.scene, chosen.states, points, chosen.boxes, bounds=bounds)
    layers = head.predict_all(decoded.states, chosen)
    head.loss(chosen, layers, targets).total.backward()

    assert all(p.grad.isfinite().all() for p in [*head.parameters(), *decoder.parameters()])
    assert (layers[-1].boxes[..., 6] != 0).any() == rotated


def test_matching_is_optimal_and_repeats_boxes():
    cost = torch.tensor([[1.0, 2, 0], [2, 9, 0], [5, 5, 0], [9, 9, 0], [3, 4, 0]])[None, None]
    once, twice = dh.hungarian_match([cost, cost], [2], [[1], [2]])
    assert once.tolist() == [[[1, 0, -1, -1, -1]]]
    assert twice.tolist() == [[[1, 0, 1, -1, 0]]]


def test_repeats_leave_half_of_the_queries_unmatched():
    head, counts = make_head("vdetr", dh.Task([[1, 1, 1]], False)), (1, 3, 9)
    chosen = head.select(torch.rand(3, 40, 3), torch.randn(3, 40, 8), torch.zeros(3, 2, 3))
    targets = dh.Targets.pad(
        [torch.rand(n, 7) for n in counts], [torch.zeros(n).long() for n in counts]
    )
    _, match = vdetr_matches(
        chosen, [head.predict(0, chosen.states, chosen)], targets, head.settings
    )
    assert (match[0] >= 0).sum(1).tolist() == [5, 6, 9]  # of 12


def test_the_heading_loss_is_least_at_the_decoded_yaw():
    logits, residuals = 1e4 * torch.eye(12).repeat(5, 1), torch.rand(60, 12) * 1.9 - 0.95
    yaw = decode_yaw(logits, residuals)[:, 0]
    unused = dict.fromkeys(["boxes", "class_logits", "center", "size"], yaw)
    stage = dh.Prediction(heading_logits=logits, heading_residuals=residuals, **unused)
    assert max(loss.max() for loss in heading_losses(stage, yaw)) < 1e-9
    assert yaw[1] < 0  # the published bins run clockwise


def test_scene_objectness_wants_points_inside_true_boxes():
    loss = dh.SceneObjectness(1)
    loss.classifier = torch.nn.Identity()
    points = torch.tensor([[[0.0, 0, 0], [5, 0, 0]], [[0, 0, 0], [5, 0, 0]]])
    box = torch.tensor([[5.0, 0, 0, 1, 1, 1, 0]])
    targets = dh.Targets.pad([box, box[:0]], [torch.tensor([0]), torch.tensor([0])[:0]])
    right = torch.tensor([[[-9.0], [9]], [[-9], [-9]]])
    assert loss([right], points, targets) < 1e-9
    assert loss([right, -right], points, targets).item() == pytest.approx(9 * 2.5 / 8, rel=1e-3)


def test_the_transformer_decoder_runs_with_its_defaults():
    scene, states = torch.randn(2, 9, 64), torch.randn(2, 3, 64)
    decoded = dh.TransformerDecoder(64)(scene, states, torch.rand(2, 9, 3), torch.rand(2, 3, 7))
    assert [layer.shape for layer in decoded.states] == [states.shape] * 8
