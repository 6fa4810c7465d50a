import numpy as np
import pytest
import torch

import detheads as dh


@pytest.fixture(params=["map_axis_aligned", "map_oriented"])
def case(on_kernel, golden, request):
    return golden(request.param, on_kernel.device)


def assert_scores(result, case, prefix=""):
    for name, value in {"ap": result.ap, "recall": result.recall, "map": result.mean}.items():
        np.testing.assert_allclose(value, case[prefix + name].cpu(), atol=1e-6, rtol=0)


@pytest.mark.golden
def test_map_golden(case):
    scenes = []
    for scene in range(int(case["num_scenes"])):
        found, true = case["det_scene"] == scene, case["gt_scene"] == scene
        detections = dh.Detections(*(case[f"det_{k}"][found] for k in ("box", "class", "score")))
        scenes.append(dh.judge_scene(detections, case["gt_box"][true], case["gt_class"][true]))
    assert_scores(dh.average_precision(scenes, int(case["num_classes"])), case)


@pytest.mark.golden
def test_nms_golden(case):
    given, labels = (case["nms_box"], case["nms_objectness"]), case["nms_class_prob"].argmax(-1)
    assert torch.equal(dh.nms(*given, labels), case["keep_same_class"])
    assert torch.equal(dh.nms(*given), case["keep_any_class"])
    assert torch.equal(dh.nms(*given, measure="footprint_iou"), case["keep_bev"])
    assert torch.equal(dh.nms(*given, labels, measure="covered"), case["keep_old_type"])
    counts = dh.points_in_boxes(case["nms_points"], case["nms_box"]).sum(-1)
    assert counts.tolist() == case["nms_point_count"].tolist()


@pytest.mark.golden
def test_pipeline_golden(case):
    scenes = []
    for s, points in enumerate(case["nms_points"]):
        proposals = dh.Proposals(
            *(case[f"nms_{k}"][s] for k in ("box", "objectness", "class_prob"))
        )
        keep = dh.survivors(proposals, points, dh.PostprocessSettings(min_points=5))
        assert torch.equal(keep, case["keep_standard"][s])
        keep = dh.survivors(
            proposals, points, dh.PostprocessSettings(min_points=5, min_objectness=0.05)
        )
        detections = dh.for_every_class(proposals.where(keep))
        scenes.append(dh.judge_scene(detections, case["nms_gt_box"][s], case["nms_gt_class"][s]))
    assert_scores(dh.average_precision(scenes, int(case["num_classes"])), case, "pipeline_")


BOXES = torch.tensor([[12, 0, 0, 0.306, 0.382, 0.19, 0.7], [3, 0, 0, 1, 1, 1, 0]])
LABELS = torch.tensor([2, 4])


@pytest.mark.parametrize(("rows", "expected"), [([0, 1], 1.0), ([1], 0.5), ([], 0.0)])
def test_missed_classes_score_zero_and_absent_ones_are_left_out(rows, expected):
    detections = dh.Detections(BOXES[rows], LABELS[rows], torch.ones(len(rows)))
    result = dh.average_precision([dh.judge_scene(detections, BOXES, LABELS)], 6)
    assert result.mean.tolist() == [expected] * 2
    assert np.isnan(result.ap[:, [0, 1, 3, 5]]).all()


def test_an_overlap_equal_to_the_threshold_neither_hits_nor_suppresses():
    boxes = torch.tensor([[0.0, 0, 0, 1, 1, 1, 0], [0, 0, 0, 2, 1, 1, 0]])
    found = dh.Detections(boxes[1:], LABELS[:1], torch.ones(1))
    assert dh.judge_scene(found, boxes[:1], LABELS[:1]).hits.tolist() == [[True], [False]]
    assert dh.nms(boxes, torch.ones(2), threshold=0.5).all()


def test_a_suppressed_box_suppresses_nothing(on_kernel):
    chain = torch.tensor([[0.4 * i, 0, 0, 1, 1, 1, 0] for i in range(9)])
    assert dh.nms(chain, -torch.arange(9.0)).tolist() == [True, False] * 4 + [True]
    assert dh.nms(chain[:0], torch.ones(0)).shape == (0,)


@pytest.mark.parametrize("count", [1, 63, 1025])
def test_any_size_matches_the_reference(on_kernel, count):
    torch.manual_seed(0)
    boxes, scores = (torch.rand(7, count, 2) + 0.1).permute(2, 1, 0), torch.rand(2, count)
    boxes[0, -1, 3:6], scores[0, -1] = boxes[0, scores[0].argmax(), 3:6], -1
    labels, points = torch.randint(2, (2, count)), 3 * torch.rand(3, count).T

    def results():
        keep = dh.nms(boxes, scores, labels, 0.05, valid=scores < 0.99)
        return keep.tolist(), dh.holds_points(boxes[0, :20], points, count // 200 + 1).tolist()

    with dh.use_kernel("reference"):
        expected = results()
    assert results() == expected


def test_operators_pass_opcheck(on_kernel):
    if on_kernel.name == "reference":
        pytest.skip("it is no operator")
    dh.nms  # noqa: B018  (importing registers them)
    ops, name = torch.ops.detheads, on_kernel.name
    a, b = (torch.rand(5, 7, requires_grad=True) for _ in range(2))
    scene = a.detach()[None, :, :6], torch.zeros(1, 5).long(), torch.ones(1, 5).bool()
    torch.library.opcheck(ops.shared_area, (a, b, name))
    torch.library.opcheck(ops.suppress, (*scene, 0.25, True, name))
    torch.library.opcheck(ops.holds_points, (a.detach(), torch.rand(9, 3), 1, name))


def test_the_best_threshold_lies_between_the_last_box_worth_reporting_and_the_next():
    def scene(hits):
        scores, labels = np.array([0.2, 0.9, 0.6, 0.8, 0.4, 0.1]), np.zeros(6, int)
        return dh.SceneHits(labels, scores, np.array([hits], bool), labels[:3])

    assert dh.best_threshold([scene([0, 1, 1, 0, 0, 1])]) == pytest.approx(0.5)
    assert dh.best_threshold([scene([0] * 6)]) is None


def test_voting_averages_the_boxes_of_one_object_however_they_are_turned():
    boxes = [
        [0, 0, 0, 2, 1, 1, 0.7],
        [0.1, 0, 0, 1.2, 2, 1, 0.8 - np.pi / 2],
        [5, 0, 0, 1, 1, 1, 0],
    ]
    pool = dh.Proposals(torch.tensor(boxes), torch.full((3,), 0.8), torch.ones(3, 1))
    found = dh.voted(pool.where(torch.tensor([True, False, True])), pool, 0.5)
    torch.testing.assert_close(found.boxes, torch.tensor([[0.05, 0, 0, 2, 1.1, 1, 0.75], boxes[2]]))


def test_lists_of_other_lengths_are_refused():
    with pytest.raises(ValueError, match="one entry for each"):
        dh.nms(torch.rand(5, 7), torch.rand(4))
    with pytest.raises(ValueError, match="shape"):
        dh.paired_iou(torch.rand(5, 6), torch.rand(5, 6))
