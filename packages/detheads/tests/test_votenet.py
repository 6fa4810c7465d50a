"""What the app's golden cases of VoteNet and MLCVNet leave out: batches, gradients and training."""

import pytest
import torch

import detheads as dh
from detheads.context import NonLocalBlock, SceneGate
from detheads.heads.votenet_loss import assign_clusters, instance_middles

CONTEXT = {"patch_context": True, "object_context": True, "scene_context": True}


def first_points(points, count):
    return torch.arange(count).expand(len(points), -1)


class NearbyMean(torch.nn.Linear):
    def __init__(self, features, widths, radius, neighbors):
        super().__init__(features, widths[-1])

    def forward(self, centers, points, features):
        squared = (centers[:, :, None] - points[:, None]).square().sum(-1)
        return super().forward((-squared).softmax(-1) @ features)


def make_head(task, layers=0, sample=first_points, **changes):
    torch.manual_seed(0)
    settings = dh.VoteSettings(width=16, queries=12, neighbors=4, **changes)
    return dh.VoteHead(8, layers, sample, NearbyMean, task, settings)


@pytest.mark.parametrize(("layers", "context"), [(0, {}), (0, CONTEXT), (2, CONTEXT)])
@pytest.mark.parametrize(("classes", "rotated"), [(1, False), (3, True)])
@pytest.mark.parametrize("counts", [(0, 0), (1, 0), (200, 3)])
def test_any_number_of_boxes_and_classes_trains(layers, context, classes, rotated, counts):
    head = make_head(dh.Task([[1, 1, 1]] * classes, rotated), layers, **context)
    boxes = [(torch.rand(n, 7) + 0.1) * torch.tensor([1] * 6 + [rotated]) for n in counts]
    targets = dh.Targets.pad(boxes, [torch.randint(classes, (n,)) for n in counts])

    chosen = head.select(torch.rand(2, 37, 3), torch.randn(2, 37, 8), torch.zeros(2, 2, 3))
    states = [chosen.states + chosen.scene.mean(1, keepdim=True) for _ in range(layers)]
    loss = head.loss(chosen, head.predict_all(states, chosen), targets)
    loss.total.backward()

    assert loss.total.isfinite() and len(loss.center) == 1 + layers
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


@pytest.mark.parametrize(("negative", "expected"), [(0.6, [0, 0, 1, 1]), (0.3, [0, 1, 1, 1])])
def test_clusters_between_the_two_distances_are_ignored(negative, expected):
    box = torch.tensor([[5.0, 0, 0, 1, 1, 1, 0]])
    targets = dh.Targets.pad([box, box[:0]], [torch.tensor([0]), torch.tensor([0])[:0]])
    centers = torch.tensor([[5.2, 0, 0], [5.5, 0, 0], [5.7, 0, 0], [0, 0, 0]]).expand(2, -1, -1)
    settings = dh.VoteSettings(negative_distance=negative)
    _, positive, background = assign_clusters(centers, targets, settings)
    assert positive.tolist() == [[1, 0, 0, 0], [0] * 4]  # the padding at the origin is no object
    assert background.tolist() == [expected, [1] * 4]


@pytest.mark.parametrize(
    ("training", "sampling", "on_seeds"),
    [(True, "seeds", False), (False, "seeds", True), (False, "votes", False)],
)
def test_only_evaluation_can_sample_the_seeds(training, sampling, on_seeds):
    sampled, seeds = [], torch.rand(1, 20, 3)

    def sample(points, count):
        sampled.append(points)
        return first_points(points, count)

    head = make_head(dh.Task([[1, 1, 1]], False), sample=sample, eval_sampling=sampling)
    chosen = head.train(training).select(seeds, torch.randn(1, 20, 8), torch.zeros(1, 2, 3))
    assert torch.equal(sampled[0], seeds if on_seeds else chosen.votes)


def test_an_instances_middle_is_that_of_its_bounds():
    points = torch.tensor([[[1.0, 1, 1], [2, 1, 5], [7, 1, 1], [9, 9, 9], [-4, -4, -4]]])
    middles = instance_middles(points, torch.tensor([[0, 0, 0, -1, 2]]), 3)
    assert middles.tolist() == [[[4, 1, 3], [0, 0, 0], [-4, -4, -4]]]


def test_context_stays_within_its_scene_and_in_float32():
    block, features = NonLocalBlock(16), 300 * torch.randn(2, 50, 16)
    with torch.autocast("cpu", torch.float16):
        together = block(features)
    torch.testing.assert_close(together[1:], block(features[1:]))


def test_a_closed_gate_has_a_gradient():
    gate, features = SceneGate(4, 4), torch.randn(1, 5, 4)
    for parameter in gate.parameters():
        torch.nn.init.zeros_(parameter)
    gate(features, features, features).sum().backward()
    assert gate.linear.weight.grad.isfinite().all()
