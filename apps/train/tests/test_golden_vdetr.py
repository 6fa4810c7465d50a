import argparse
import math

import pytest
import torch

import issm
import pcbackbones
from dest3d.model.published import import_checkpoint
from detheads import Targets
from detheads.heads.vdetr_loss import vdetr_matches

pytestmark = pytest.mark.golden

_imported = {}


@pytest.fixture
def network(golden_weights, tmp_path):
    if not _imported:
        weights = golden_weights("vdetr_decoder_scannet")
        for key in [key for key in weights if key.endswith("kernel")]:
            weights[key] *= math.sqrt(weights[key].shape[-1] / 8)
        options = argparse.Namespace(hard_anchor=True, use_color=True, color_mean=-1)
        source = tmp_path / "published.pth"
        torch.save({"model": weights, "args": options, "epoch": 539, "optimizer": {}}, source)
        detector, report = import_checkpoint(source, "vdetr")
        assert "Of 1371 keys, 1363 are loaded and 8 are copies or constants." in report
        _imported["network"] = detector.network.eval().requires_grad_(False)
        source.unlink()
    return _imported["network"]


@pytest.fixture
def case(golden, kernel, network):
    network.to(kernel.device)
    with issm.use_kernel(kernel.name), pcbackbones.use_kernel(kernel.name):
        yield {k: v.to(kernel.device) for k, v in golden("vdetr_decoder_scannet").items()}


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=0)


def test_backbone(network, case, kernel, monkeypatch):
    if kernel == ("triton", "cpu"):  # the interpreter's time goes by the block, not by the element
        blocks = {"BR": 1024, "BI": 256, "BO": 256}
        monkeypatch.setattr("pcbackbones.ops.convolution.gpu.FORWARD", {4: blocks})
    clouds = case["backbone_points"].split(case["backbone_count"].tolist())
    features, voxels = network.backbone.voxel_features(clouds)
    assert (
        torch.column_stack([voxels.scenes, voxels.cells]).tolist()
        == case["backbone_voxels"].tolist()
    )
    assert_close(features[:, ::8], case["backbone_features"])


def test_backbone_on_spconv(network, golden):
    pytest.importorskip("spconv")
    case = golden("vdetr_decoder_scannet")
    with pcbackbones.use_backend("spconv"):
        clouds = case["backbone_points"].split(case["backbone_count"].tolist())
        features, _ = network.cpu().backbone.voxel_features(clouds)
    assert_close(features[:, ::8], case["backbone_features"])


def test_vertex_bias(network, case):
    bias = network.decoder.layers[0].cross_attention.bias
    assert_close(bias(case["bias_xyz"][None], case["bias_boxes"][None])[0], case["bias"])


def test_proposals_layers_and_losses(network, case, kernel, monkeypatch):
    if kernel == ("triton", "cpu"):
        pytest.skip("its one kernel is the bias, and 2,048 boxes take the interpreter minutes")
    scene = pcbackbones.ScenePoints(case["scene_xyz"], case["scene_features"].float())
    monkeypatch.setattr(network.backbone, "forward", lambda clouds: scene)
    output = network(list(case["scene_xyz"]))
    chosen, layers = output.selection, output.layers
    assert_close(chosen.point_logits, case["point_logits"])
    assert_close(chosen.first.class_logits[..., 0], case["proposal_logits"])
    assert_close(chosen.first.boxes, case["proposal_boxes"])
    assert chosen.index.tolist() == case["proposal_index"].tolist()
    assert_close(torch.stack([layer.boxes for layer in layers]), case["boxes"])
    assert_close(torch.stack([layer.class_logits for layer in layers]), case["class_logits"])
    assert_close(network.proposals(output)[-1].probabilities, case["class_scores"])

    boxes, labels = (
        [rows[:count] for rows, count in zip(case[name], case["gt_count"], strict=True)]
        for name in ("gt_boxes", "gt_labels")
    )
    targets = Targets.pad(boxes, [scene.long() for scene in labels])
    first, rest = vdetr_matches(chosen, layers, targets, network.head.settings)
    assert first[0].tolist() == case["proposal_match"].tolist()
    assert rest.tolist() == case["match"].tolist()

    loss = network.loss(output, targets)
    terms = (
        loss.classes,
        loss.center,
        loss.size,
        loss.giou,
        loss.heading_class,
        loss.heading_residual,
    )
    found = {
        "loss_terms": torch.stack(terms, 1),
        "loss_point": loss.points,
        "loss_total": loss.total,
    }
    for name, value in found.items():
        torch.testing.assert_close(value, case[name].float(), rtol=1e-4, atol=0)
