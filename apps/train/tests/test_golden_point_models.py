"""The PointNet++ models, from a checkpoint in the published layout to boxes, scores and losses."""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import detheads
import pcbackbones
from dest3d.model.published import import_checkpoint
from detdata import Scene, to_cloud
from detheads import Prediction, Proposals, Targets
from detheads.heads.votenet_loss import assign_clusters
from pcbackbones.pointnet import build_levels

pytestmark = pytest.mark.golden


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected.to(actual), atol=1e-4, rtol=1e-4)


@pytest.fixture
def run_case(request, golden, golden_weights, tmp_path, kernel):
    """Imports the case's checkpoint and runs it, keeping the outputs of the named modules."""
    if kernel == ("triton", "cpu"):
        pytest.skip("thousands of sampling steps take the interpreter minutes")

    def run(name, preset, watched, sampling=None):
        weights = golden_weights(name)
        with np.load(request.path.parent / "golden" / f"{name}.npz") as arrays:
            for suffix, gain in zip(arrays["gain_suffixes"], arrays["gain_values"], strict=True):
                weights |= {k: w * float(gain) for k, w in weights.items() if k.endswith(suffix)}
        if "groupfree" in name:
            saved = {
                "model": {f"module.{key}": weight for key, weight in weights.items()},
                "config": argparse.Namespace(num_target=256, sampling="kps"),
                "scheduler": {"milestones": Counter([280, 340])},
            }
        elif sampling:
            saved = {"model_state_dict": weights, "epoch": 180, "loss": torch.ones(())}
        else:
            metrics = {0.25: {"mAP": np.float32(0.6), "AR": np.float64(0.7)}}
            saved = {"model": weights, "args": argparse.Namespace(), "best_val_metrics": metrics}
        torch.save(saved, tmp_path / "published.pth")
        detector, seen = import_checkpoint(tmp_path / "published.pth", preset)[0], {}
        detector.network.to(kernel.device).eval()

        case = {k: v.to(kernel.device) for k, v in golden(name).items()}
        if sampling:
            head, row = detector.network.head, ["votes", "seeds"].index(sampling)
            assert head.settings.eval_sampling == "seeds"
            head.settings = replace(head.settings, eval_sampling=sampling)
            case |= {key: value[row] for key, value in case.items() if value.shape[:1] == (2,)}
        for module in watched:
            detector.network.get_submodule(module).register_forward_hook(
                lambda _, __, out, module=module: seen.update({module: out})
            )
        output = detector.network([case["points"]])
        targets = Targets.pad([case["gt_boxes"]], [case["gt_classes"].long()])
        masks = [case["point_instance"].long()] if "point_instance" in case else []
        loss = detector.network.loss(output, targets, masks)
        assert_close(loss.total, case["loss_total"])
        return case, detector, seen, output, targets, loss

    with torch.no_grad(), pcbackbones.use_kernel(kernel.name):
        yield run


def assert_survivors(case, detector, output, order):
    settings = detector.card.settings.postprocess
    stages = detector.network.proposals(output)[-settings.stages :]
    pooled = Proposals.join(Proposals(*(part[0, order] for part in s[:3])) for s in stages)
    keep = detheads.survivors(pooled, case["points"][:, :3], settings)
    assert keep.nonzero()[:, 0].tolist() == case["keep"].tolist()
    scores = detheads.for_every_class(pooled.where(keep)).scores
    assert_close(scores, case["keep_scores"].flatten())


@pytest.mark.parametrize(
    ("name", "preset"),
    [("groupfree_scannet", "groupfree_s"), ("groupfree_sunrgbd", "groupfree_s_sunrgbd")],
)
def test_groupfree(run_case, name, preset):
    watched = ["backbone", "backbone.down.0", "backbone.down.3", "decoder.layers.0"]
    case, detector, seen, output, _, loss = run_case(name, preset, watched)
    first = build_levels(case["points"][None], pcbackbones.LevelSettings(), 1)[0]
    assert first.indices[0].tolist() == case["sa1_inds"].tolist()
    assert first.neighbors[0, ::16].tolist() == case["sa1_ball"].tolist()
    assert_close(seen["backbone.down.0"][0, ::32], case["sa1_features"])
    assert_close(seen["backbone.down.3"][0, ::16], case["sa4_features"])
    assert_close(seen["backbone"].features[0, ::16], case["seed_features"])
    assert_close(output.selection.point_logits[0, :, 0], case["seed_logits"])

    index, order = output.selection.index[0].sort()
    assert index.tolist() == case["query_inds"].tolist()
    assert_close(seen["decoder.layers.0"][0, order][::8], case["layer0_features"])
    stages = Prediction.stack([output.selection.first, *output.layers])
    assert_close(stages.boxes[:, 0, order], case["boxes"])
    assert_close(stages.class_logits[:, 0, order], case["class_logits"])
    assert_close(stages.objectness[:, 0, order], case["objectness_logits"])
    assert_survivors(case, detector, output, order)

    settings = detector.card.settings.head
    assert_close(loss.points / (10 * settings.sampling_weight), case["loss_kps"])
    for key, term, weight in [
        ("objectness", loss.objectness, settings.objectness_weight),
        ("center", loss.center, 1),
        ("heading_cls", loss.heading_class, 0.1),
        ("heading_reg", loss.heading_residual, 1),
        ("size_cls", loss.size_class, 0.1),
        ("size_reg", loss.size, 1),
        ("sem_cls", loss.classes, 0.1),
    ]:
        assert (term is None) == (f"loss_{key}" not in case)
        if term is not None:
            assert_close(term * 7 / (10 * weight), case[f"loss_{key}"])


@pytest.mark.parametrize(
    ("name", "preset"), [("3detr_m_scannet", "3detr_m"), ("3detr_sunrgbd", "3detr_sunrgbd")]
)
def test_3detr(run_case, name, preset):
    watched = [
        "backbone",
        "backbone.pre_encoder",
        "backbone.layers.0",
        "decoder.fourier",
        "head.norm",
    ]
    case, detector, seen, output, targets, loss = run_case(name, preset, watched)
    assert (
        pcbackbones.farthest_point_sample(case["points"][None], 2048, skip_origin=True)[0].tolist()
        == case["pre_inds"].tolist()
    )
    assert_close(seen["backbone.pre_encoder"][0, ::32], case["pre_features"])
    assert_close(seen["backbone.layers.0"][0, ::32], case["enc0_features"])
    assert_close(seen["backbone"].features[0, ::32], case["enc_features"])
    assert_close(output.selection.scene[0, ::32], case["memory"])
    assert_close(seen["decoder.fourier"][0][0, ::8], case["query_embed"])
    assert_close(seen["head.norm"][0, 0, ::8], case["layer0_features"])

    stages = Prediction.stack(output.layers)
    assert_close(stages.boxes[:, 0], case["boxes"])
    assert_close(stages.class_logits[:, 0], case["class_logits"])
    assert_survivors(case, detector, output, slice(None))

    # The published code wrongly zeroes some overlaps of turned boxes; the case marks those.
    for boxes, key in [(stages.boxes[:, 0], "giou"), (case.get("probe_boxes"), "probe")]:
        if boxes is not None:
            expected = case["giou" if key == "giou" else "probe_giou"]
            sound = ~case.get(f"{key}_gated", torch.zeros_like(expected, dtype=torch.bool))
            assert_close(detheads.box_giou(boxes, case["gt_boxes"])[sound], expected[sound])
    match = detector.network.head.match(output.selection, stages, targets)[:, 0]
    assert match.gather(1, case["match"].long()).tolist() == [list(range(6))] * 8
    for key, term in [
        ("sem_cls", loss.classes),
        ("center", loss.center),
        ("size", loss.size),
        ("angle_cls", loss.heading_class),
        ("angle_reg", loss.heading_residual),
        ("giou", loss.giou),
    ]:
        assert_close(term, case.get(f"loss_{key}", torch.zeros(8)))


@pytest.mark.parametrize("sampling", ["votes", "seeds"])
@pytest.mark.parametrize(
    ("name", "preset"), [("mlcvnet_scannet", "mlcvnet"), ("votenet_sunrgbd", "votenet_sunrgbd")]
)
def test_votenet(run_case, kernel, name, preset, sampling):
    if kernel.name == "reference":
        pytest.skip("it is slow, and GroupFree's cases run the same operators")
    context = ["patch_context", "object_context", "scene_context"] if preset == "mlcvnet" else []
    watched = ["backbone", "head.voting", "head.pooling"]
    watched += [f"head.{module}" for module in context]
    case, detector, seen, output, targets, loss = run_case(name, preset, watched, sampling)
    head, chosen, seeds = detector.network.head, output.selection, seen["backbone"].features

    scene = Scene("golden", case["points"][:, :3].cpu().numpy(), None, np.empty((0, 7)), ())
    assert_close(torch.from_numpy(to_cloud(scene, detector.card.settings.inputs)), case["points"])
    assert output.indices[0].tolist() == case["seed_inds"].tolist()
    assert_close(seeds[0, ::32], case["seed_features"])
    assert_close(chosen.votes[0], case["vote_xyz"])
    votes = F.normalize(seeds + seen["head.voting"][..., 3:], dim=-1)
    assert_close(votes[0, ::32], case["vote_features"])
    assert chosen.index[0].tolist() == case["cluster_inds"].tolist()
    assert_close(seen["head.pooling"][0, ::16], case["cluster_features"])
    for module, step in zip(context, (32, 16, 16), strict=False):
        assert_close(seen[f"head.{module}"][0, ::step], case[module])

    first, (background, foreground) = chosen.first, case["head_output"][:, :2].T
    headings = first.heading_logits, first.heading_residuals
    raw = torch.cat([first.center, *headings, first.size_logits, first.size, first.class_logits], 2)
    assert_close(raw[0], case["head_output"][:, 2:])
    assert_close(first.objectness[0], foreground - background)
    assert_close(first.boxes[0], case["boxes"])
    if sampling == "seeds":
        assert_survivors(case, detector, output, slice(None))

    nearest, positive, negative = assign_clusters(chosen.first_anchors, targets, head.settings)
    assert positive.long().where(positive | negative, -1)[0].tolist() == (
        case["objectness_label"].tolist()
    )
    assert nearest.where(positive, -1)[0].tolist() == case["assignment"].tolist()
    for key, term, weight in [
        ("vote", loss.points, 1),
        ("objectness", loss.objectness, 0.5),
        ("center", loss.center, 1),
        ("heading_cls", loss.heading_class, 0.1),
        ("heading_reg", loss.heading_residual, 1),
        ("size_cls", loss.size_class, 0.1),
        ("size_reg", loss.size, 1),
        ("sem_cls", loss.classes, 0.1),
    ]:
        assert_close(term.sum() / (10 * weight), case[f"loss_{key}"])
