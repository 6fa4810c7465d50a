"""Files that released versions wrote, under saved/. They are never made again: they must keep
opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import detdata
from dest3d import Detector
from dest3d.config.job import read_config
from dest3d.training.checkpoint import Checkpoint
from dest3d.training.step import new_optimizer

SAVED = Path(__file__).parent / "saved" / "format-1"


@pytest.mark.parametrize(
    "name",
    ["run", "dest_groupfree_s.safetensors", "3detr_m_concat.safetensors", "vdetr.safetensors"],
)
def test_a_saved_model_predicts_as_it_did(name):
    scene = detdata.open_dataset(SAVED / "prepared").train[0].load()
    detector = Detector.load(SAVED / name, "cpu")
    placement = detdata.Placement().into(detector.card.settings.inputs.frame, scene.xyz)
    found = detector.find(placement.scene("", detdata.Scan(scene.xyz, scene.rgb)), placement, 0)
    expected = json.loads((SAVED / "best_scores.json").read_text())[name]
    np.testing.assert_allclose(found.scores[:3], expected, atol=1e-4)


def test_a_saved_run_resumes(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAVED, tmp_path / "copy"))
    cli("train", "--resume", "--out", "run")
    validations = json.loads(Path("run/metrics.json").read_text())["validations"]
    assert [validation["step"] for validation in validations] == [1, 2]


def test_a_saved_checkpoint_gives_its_weights_and_optimizer():
    theirs = torch.load(SAVED / "run/last.ckpt", weights_only=True)
    ours, network = Checkpoint.load(SAVED / "run/last.ckpt"), Detector.load(SAVED / "run").network
    torch.testing.assert_close(ours.weights, network.cpu().state_dict(), atol=0, rtol=0)
    optimizer = new_optimizer(network, read_config(SAVED / "run/config.yaml").optimizer)
    optimizer.load_state_dict(ours.optimizer)
    assert len(optimizer.state) == len(theirs["optimizer_states"][0]["state"]) > 0
    assert all(state["exp_avg"].shape == p.shape for p, state in optimizer.state.items())


def test_a_later_format_is_refused(refusal, tmp_path):
    with safe_open(SAVED / "vdetr.safetensors", "pt") as file:
        header = file.metadata() | {"dest3d_format": "99"}
    save_file(load_file(SAVED / "vdetr.safetensors"), tmp_path / "later", header)
    assert "Upgrade dest3d" in refusal("predict", tmp_path / "later", tmp_path / "scan.ply")
