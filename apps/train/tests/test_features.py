"""The t-SNE plot of a fusion model, and each found box's feature vector."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import detdata
from dest3d import Detector
from dest3d.config.card import ModelCard
from dest3d.evaluation.features import embed, fusion_features
from detdata import evaluation_sample, to_cloud

ROOM = detdata.generate_room(0, detdata.RoomSettings(points=2000))


def untrained(settings):
    torch.manual_seed(0)
    return Detector(ModelCard(settings=settings.model, classes=("a",), mean_sizes=((1, 1, 1),)))


def cloud_for(detector):
    inputs = detector.card.settings.inputs
    return torch.from_numpy(to_cloud(evaluation_sample(ROOM, inputs, 0), inputs))


def test_the_plot_shows_the_features_that_are_fused(toy):
    detector = untrained(toy("3detr_m_add"))
    before, after = (panel.features for panel in fusion_features(detector, ROOM))
    assert before["encoder"].min() < 0 and np.array_equal(before["PointNet++"], after["PointNet++"])
    assert (after["encoder"].min(), after["encoder"].max()) == (0, 1)
    fused = detector.network.backbone([cloud_for(detector)]).features[0].detach()
    np.testing.assert_allclose(after["encoder"] + after["PointNet++"], fused, atol=1e-6)


def test_kinds_that_lie_apart_stay_apart():
    rng = np.random.default_rng(0)
    places = embed({"a": rng.normal(size=(60, 64)), "b": rng.normal(size=(70, 64)) + 10})
    assert places["a"].shape == (60, 3) and places["b"].shape == (70, 3)
    rows = torch.tensor(np.concatenate(list(places.values())))
    nearest = torch.cdist(rows, rows).fill_diagonal_(torch.inf).argmin(1)
    assert ((nearest < 60) == (torch.arange(130) < 60)).float().mean() > 0.9


def test_the_command_writes_a_page_or_says_why_not(cli, refusal, toy, scans, tmp_path, monkeypatch):
    untrained(toy("3detr_m_replace")).save(tmp_path / "fused")
    untrained(toy("3detr_m")).save(tmp_path / "plain")
    rest = next(scans.glob("val/*.ply")), "--out", tmp_path / "plot.html"
    assert "before normalisation" in cli("features", tmp_path / "fused", *rest)
    assert (tmp_path / "plot.html").read_text("utf-8").count('"name":"encoder: ') == 2
    assert "only one kind of features" in refusal("features", tmp_path / "plain", *rest)
    monkeypatch.setitem(sys.modules, "sklearn.manifold", None)
    assert "Install dest3d[features]" in refusal("features", tmp_path / "fused", *rest)
    (tmp_path / "plot.html").write_text("my notes")
    assert "--overwrite" in refusal("features", tmp_path / "fused", *rest)


@pytest.mark.parametrize("preset", ["votenet", "groupfree_s"])
def test_each_box_carries_its_own_querys_last_state(toy, preset):
    detector = untrained(toy(preset))
    found = detector.find(ROOM, detdata.Placement(), min_score=0)
    with torch.no_grad():
        output = detector.network([cloud_for(detector)])
    centers = torch.cat([stage.boxes[0, :, :3] for stage in detector.network.proposals(output)])
    rows = (torch.tensor(found.boxes[:, None, :3]) - centers).norm(dim=-1).argmin(1)
    assert len(rows) > 1 and len([*found]) == 3
    np.testing.assert_array_equal(found.features, output.states[0, rows % output.states.shape[1]])


def test_the_vectors_survive_tiles_and_mirrors(toy):
    settings = toy("votenet")
    detector = untrained(replace(settings, inputs=replace(settings.inputs, tile=7.0)))
    floor = np.concatenate([ROOM.xyz, ROOM.xyz + np.array([9, 0, 0])])
    found = detector.predict(floor, 0, tta=True)
    assert np.ptp(found.boxes[:, 0]) > 7 and found.features.shape == (len(found.boxes), 16)
    assert detector.predict(floor, 1).features.shape == (0, 16)
