import argparse
import json
import os
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest
import torch

import dest3d
from dest3d.config.card import ModelCard
from dest3d.config.presets import PRESETS
from dest3d.errors import UsageError
from dest3d.model.detector import Detector
from dest3d.model.published.checkpoint import read_checkpoint
from dest3d.model.transfer import init_backbone_from, init_from
from detdata import DataError


def model(settings, *classes, sizes=None):
    sizes = sizes or ((1, 1, 1),) * len(classes)
    return Detector(ModelCard(settings=settings.model, classes=classes, mean_sizes=sizes))


def fresh_entries(target, source, prefix=""):
    theirs = source.network.state_dict()
    return {
        name
        for name, weight in target.named_parameters()
        if prefix + name not in theirs or not torch.equal(weight, theirs[prefix + name])
    }


def saved(detector, folder):
    with torch.no_grad():
        for parameter in detector.network.parameters():
            parameter.normal_()
    detector.save(folder / "source")
    return detector


@pytest.mark.parametrize("classes", [("c", "d", "e"), ("d", "c")])
def test_other_classes_reset_only_the_class_layers(toy, tmp_path, classes):
    source, target = saved(model(toy("vdetr"), "a", "b"), tmp_path), model(toy("vdetr"), *classes)
    report = init_from(target, tmp_path / "source")
    layers = {name.rpartition(".")[0] for name in fresh_entries(target.network, source)}
    assert layers == {"head.point_classes.8", "head.mlps.1.classes.8", "head.mlps.2.classes.8"}
    assert (
        report[1]
        == "Starting fresh: head.point_classes.8, head.mlps.1.classes.8, head.mlps.2.classes.8."
    )


def test_a_class_that_both_models_have_keeps_its_row(toy, tmp_path):
    source = saved(model(toy("dest_starter"), "a", "b"), tmp_path)
    target = model(toy("dest_starter"), "c", "B", "d")
    fresh = target.network.head.point_classes.weight.clone()
    assert (
        "knows already: B. New classes: c, d. Classes that are dropped: a."
        in init_from(target, tmp_path / "source")[-1]
    )
    old, new = (d.network.head.point_classes.weight for d in (source, target))
    assert torch.equal(new[1], old[1]) and torch.equal(new[::2], fresh[::2])


@pytest.mark.parametrize("preset", ["vdetr", "groupfree_s", "3detr", "dest_starter"])
def test_one_more_class_changes_nothing_for_the_others(toy, tmp_path, preset):
    source = model(toy(preset), "a", "b", sizes=((1, 2, 3), (4, 5, 6)))
    source.save(tmp_path / "source")
    target = model(toy(preset), "b", "new", "a")
    assert init_from(target, tmp_path / "source")[1] == "Starting fresh: nothing."
    assert target.card.mean_sizes == ((4, 5, 6), (1, 1, 1), (1, 2, 3))
    assert target.network.head.mean_sizes.tolist() == [[4, 5, 6], [1, 1, 1], [1, 2, 3]]

    cloud = torch.rand(1000, 3 + source.card.settings.inputs.features) * 3
    chosen = source.network.eval()([cloud]).selection
    old, new = (d.network.eval().head.predict(0, chosen.states, chosen) for d in (source, target))
    background = [3] if preset == "3detr" else []
    torch.testing.assert_close(new.class_logits[..., [2, 0, *background]], old.class_logits)
    columns = [6, 7, 8, 0, 1, 2] if preset == "groupfree_s" else slice(None)
    torch.testing.assert_close(new.size[..., columns], old.size)


def test_a_run_never_saves_a_worse_model_than_it_started_from(scans, tmp_path, caplog):
    ruinous = {"init": "starter", "epochs": 1, "optimizer.rate": 2e-3, "optimizer.warmup": 0}
    small = {"mirrors": 1, "inputs.points": 3000, "inputs.eval_points": 3000}
    with caplog.at_level("INFO", "dest3d"):
        tuned = dest3d.train(dest3d.preset("finetune", ruinous | small), scans, tmp_path)
    assert "Kept from starter: all of the backbone, all of the head, all of the dec" in caplog.text
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["best"]["step"] == 0 and metrics["mAP25"] > metrics["last"]["mAP25"]
    start = Detector.load("starter").network.state_dict()
    torch.testing.assert_close(tuned.network.state_dict(), start, atol=0, rtol=0)


def test_dest_starts_from_its_baseline(cli, toy, toy_config, tmp_path, capsys):
    source, target = saved(model(toy("vdetr"), "a"), tmp_path), model(toy("dest_vdetr"), "a")
    assert init_from(target, tmp_path / "source")[1] == "Starting fresh: decoder, scene_objectness."
    assert not any(
        name.startswith(("backbone", "head")) for name in fresh_entries(target.network, source)
    )

    frozen = "--optimizer.rate", 1e-6, "--optimizer.weight-decay", 0, "--out", tmp_path / "run"
    cli("train", "--config", toy_config("dest_vdetr"), "--init", tmp_path / "source", *frozen)
    stems = (
        d.network.backbone.stem.conv.weight.cpu() for d in (Detector.load(tmp_path / "run"), source)
    )
    torch.testing.assert_close(*stems, atol=1e-4, rtol=0)


def test_a_fusion_backbone_takes_groupfrees_pointnet(tmp_path):
    source = saved(model(PRESETS["groupfree_s_sunrgbd"].settings, "a"), tmp_path)
    target = model(PRESETS["3detr_m_replace"].settings, "b")
    report = init_backbone_from(target, tmp_path / "source")
    fresh = fresh_entries(target.network.backbone.pointnet, source, "backbone.")
    assert fresh == {"up.1.weights.1", "up.1.norms.1.weight", "up.1.norms.1.bias"}
    assert report[1] == "Starting fresh: backbone.up.1.weights.1, backbone.up.1.norms.1."


@pytest.mark.parametrize("init", [init_from, init_backbone_from])
def test_a_model_that_hardly_fits_is_refused(toy, tmp_path, init):
    saved(model(toy("groupfree_s"), "a"), tmp_path)
    vdetr = toy("vdetr")
    with pytest.raises(UsageError, match="source fits only"):
        init(model(replace(vdetr, head=replace(vdetr.head, width=32)), "a"), tmp_path / "source")


def test_import_runs_no_code(refusal, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {}, "args": argparse.Namespace(x=Trap())}, tmp_path / "bad.pth")
    assert "would have to run code" in refusal(
        "import", tmp_path / "bad.pth", "--preset", "vdetr", "--out", tmp_path / "m"
    )
    assert not (tmp_path / "ran").exists()


def test_import_accounts_for_every_key(cli, refusal, golden_weights, tmp_path):
    weights = golden_weights("3detr_m_scannet")
    less = {key: weight for key, weight in weights.items() if key != "decoder.norm.bias"}
    for content, preset, words in [
        (weights | {"extra.weight": torch.ones(1)}, "3detr_m", "extra.weight has no place"),
        (less, "3detr_m", "nothing fills head.norm.bias"),
        (weights, "3detr_m_sunrgbd", "has shape"),
        (weights, "groupfree_s", "not a checkpoint of groupfree_s"),
        (weights, "dest_vdetr", "No checkpoint of 'dest_vdetr' is published"),
    ]:
        torch.save({"model": content}, tmp_path / "c.pth")
        assert words in refusal(
            "import", tmp_path / "c.pth", "--preset", preset, "--out", tmp_path / "m"
        )
    assert not (tmp_path / "m").exists()

    torch.save({"model": weights}, tmp_path / "c.pth")
    assert "are loaded" in cli(
        "import", tmp_path / "c.pth", "--preset", "3detr_m", "--out", tmp_path / "m"
    )
    loaded = Detector.load(tmp_path / "m").network.head.norm.bias
    assert torch.equal(loaded.cpu(), weights["decoder.norm.bias"])


def test_torchs_legacy_format_loads_without_running_code(tmp_path):
    weights = {"a": torch.rand(3, 4).T[1:], "b": torch.tensor(7)}
    content = {"model": weights, "args": Namespace(nqueries=5), "best": np.float64(0.5)}
    torch.save(content, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    checkpoint = read_checkpoint(tmp_path / "old.pth")
    torch.testing.assert_close(checkpoint.weights, weights)
    assert checkpoint.options == {"nqueries": 5}
    torch.save({"model": print}, tmp_path / "code.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(DataError, match="would have to run code"):
        read_checkpoint(tmp_path / "code.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "old.pth").read_bytes()[:-9])
    with pytest.raises(DataError, match="not a whole"):
        read_checkpoint(tmp_path / "cut.pth")


def test_a_real_legacy_checkpoint_loads(samples):
    weights = read_checkpoint(samples / "checkpoint/votenet_scan2cap.pth").weights
    assert weights["backbone_net.sa1.mlp_module.layer0.bn.bn.running_var"].min() > 0


def test_an_option_that_changes_the_function_is_refused(refusal, tmp_path):
    torch.save({"model": {}, "args": Namespace(enc_activation="gelu")}, tmp_path / "a.pth")
    arguments = tmp_path / "a.pth", "--preset", "3detr", "--out", tmp_path / "a.safetensors"
    assert "enc_activation gelu" in refusal("import", *arguments)
