"""Backbones, heads and decoders that come from outside."""

import json
import shutil
import sys
from dataclasses import dataclass, replace
from typing import Literal

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import dest3d
import detdata
import detheads
from dest3d.config import builtin, parts
from dest3d.config.toys import toy_of
from dest3d.training.step import parameter_groups


def test_another_distribution_adds_a_decoder(
    cli, refusal, start, plugin, toy_config, scans, tmp_path
):
    swap = "--decoder.kind", "pooled", "--decoder.reach", 0.7, "--checkpointing", True
    cli("train", "--config", toy_config("vdetr"), *swap, "--data", scans, "--out", tmp_path / "run")
    detector = dest3d.Detector.load(tmp_path / "run")
    assert (detector.network.decoder.reach, len(detector.network.decoder.mlps)) == (0.7, 2)
    groups = parameter_groups(detector.network, dest3d.preset("vdetr").optimizer)
    (spared,) = [group["params"] for group in groups if group["weight_decay"] == 0]
    assert set(spared) == {detector.network.decoder.gains}

    scan = scans / "val/room0004.ply"
    predict = "predict", tmp_path / "run", scan, "--out", tmp_path, "--min-score", 0
    process = start(*predict)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    written = detdata.read_labels(tmp_path / "room0004.json")
    assert written.names and written.names == tuple(detector.predict(scan, 0).labels)

    shutil.rmtree(plugin)
    del parts._kinds["decoder"]["pooled"]
    assert "Install the package 'pooled-decoder'" in refusal(*predict)


def test_a_broken_distribution_is_named_and_stops_no_other_part(plugin):
    (plugin / "pooled_decoder.py").write_text("import something_that_is_missing")
    assert dest3d.preset("vdetr", {"decoder.kind": "dest"}).decoder.kind == "dest"
    with pytest.raises(dest3d.UsageError, match=r"pooled_decoder:PooledSettings.*is_missing"):
        dest3d.preset("vdetr", {"decoder.kind": "pooled"})


def test_no_name_in_a_model_file_is_imported(trained, tmp_path, monkeypatch):
    (tmp_path / "trap.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with safe_open(trained / "model.safetensors", "pt") as file:
        header = file.metadata()
    card = json.loads(header["card"])
    card["settings"]["decoder"]["kind"] = "trap"
    header |= {"card": json.dumps(card), "providers": '{"decoder": "trap"}'}
    save_file(load_file(trained / "model.safetensors"), tmp_path / "model", header)
    with pytest.raises(dest3d.UsageError, match="Install the package 'trap'"):
        dest3d.Detector.load(tmp_path / "model")
    assert "trap" not in sys.modules


@dataclass(frozen=True, kw_only=True)
class OneStageSettings(builtin.GroupFreeSettings):
    kind: Literal["one_stage"] = "one_stage"
    needs_decoder = False


def test_a_registered_head_may_do_without_a_decoder(registry, scans, tmp_path):
    dest3d.register(OneStageSettings)
    settings = dest3d.preset("groupfree_s", {"head": OneStageSettings(), "decoder.kind": "none"})
    detector = dest3d.train(toy_of(settings), scans, tmp_path)
    assert not list(detector.network.decoder.parameters())
    assert list(dest3d.evaluate(detector, scans).layers) == [0]
    with pytest.raises(dest3d.UsageError, match="vdetr head needs a decoder"):
        dest3d.preset("vdetr", {"decoder.kind": "none"})


def test_what_is_no_part_is_refused(registry, tmp_path):
    with pytest.raises(TypeError, match="derives from"):
        dest3d.register(detheads.DenseSettings)
    with pytest.raises(ValueError, match="already the head 'dense'"):
        dest3d.register(type("Twin", (builtin.DenseSettings,), {}))
    assert dest3d.register(builtin.DenseSettings) is builtin.DenseSettings

    unregistered = replace(dest3d.preset("groupfree_s"), head=OneStageSettings())
    with pytest.raises(dest3d.UsageError, match=r"dest3d\.register"):
        dest3d.train(unregistered, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("role", parts.ROLES)
def test_each_kind_builds_with_its_defaults(role):
    task = detheads.Task([[1, 1, 1]], rotated=False)
    arguments = {"backbone": [3], "head": [64, 2, task], "decoder": [64, 16]}[role]
    with torch.device("meta"):
        for kind in parts._kinds[role].values():
            assert isinstance(kind().build(*arguments), torch.nn.Module)
