"""The model that ships with the app."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import dest3d
import detdata
import detheads
from dest3d import Detector, UsageError, starter
from dest3d.config.presets import PRESETS
from dest3d.training.card import card_for
from detdata.geometry import hulls, turn_matrix

ROOM = detdata.simulate_room(-3, detdata.RoomSettings(simulated=True))
SCAN = detdata.Scan(ROOM.xyz, ROOM.rgb)


@pytest.fixture(scope="module")
def detector():
    return Detector.load("starter", "cpu")


def share_found(found, boxes, overlap=0.25):
    iou = detheads.box_iou(torch.tensor(boxes).double(), torch.tensor(found.boxes))
    return float((iou.amax(1) > overlap).float().mean())


def test_it_is_small_and_is_its_presets_network(detector):
    assert starter.FILE.stat().st_size < 15e6 and not detector.card.trained_on
    assert detector.card.settings == PRESETS["dest_starter"].settings.model


@pytest.mark.parametrize("has_colour", [True, False])
def test_it_finds_furniture_at_any_turn(detector, has_colour):
    turn = turn_matrix(0.6)
    boxes = np.column_stack(
        [ROOM.boxes[:, :3] @ turn.T, ROOM.boxes[:, 3:6], ROOM.boxes[:, 6] + 0.6]
    )
    found = detector.predict(detdata.Scan(ROOM.xyz @ turn.T, ROOM.rgb if has_colour else None))
    assert share_found(found, boxes) > 0.6 and len(found.boxes) < 1.5 * len(boxes)
    assert found.scores.min() >= detector.card.min_score


def test_it_finds_the_furniture_of_each_storey(detector):
    lift = np.array([0, 0, 3.2, 0, 0, 0, 0])
    both = detdata.Scan(np.vstack([ROOM.xyz, ROOM.xyz + lift[:3]]), np.vstack([ROOM.rgb] * 2))
    assert share_found(detector.predict(both), np.vstack([ROOM.boxes, ROOM.boxes + lift])) > 0.6


def test_bf16_finds_the_same_furniture(detector):
    quick, least = Detector.load("starter", "cpu", "bf16"), detector.card.min_score
    expected, found = detector.predict(SCAN, least + 0.05), quick.predict(SCAN, least)
    assert len(expected.boxes) > 0 and share_found(found, expected.boxes, 0.8) == 1
    assert found.scores[0] != expected.scores[0]
    with pytest.raises(UsageError, match="no precision 'fp16'"):
        Detector.load("starter", "cpu", "fp16")


def test_a_model_of_ones_own_by_that_name_comes_first(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trained / "model.safetensors", "starter")
    assert Detector.load("starter").classes == Detector.load(trained).classes


def test_fine_tuning_keeps_its_network_and_statistics(cli, detector, scans, tmp_path):
    cli("train", "--init", "starter", "--data", scans, "--epochs", 1, "--out", tmp_path)
    tuned = Detector.load(tmp_path, "cpu")
    assert tuned.card.settings.backbone == detector.card.settings.backbone
    assert tuned.classes == detector.classes and len(tuned.card.trained_on) == 4
    assert "init: starter" in (tmp_path / "config.yaml").read_text()
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["mAP25"] > 0.3
    assert tuned.card.min_score == pytest.approx(metrics["min_score"], abs=1e-3)


def test_fine_tuning_keeps_a_known_class_that_only_validation_has(scans):
    data = detdata.open_dataset(scans)
    train = [replace(entry, names=("crate",) * len(entry.names)) for entry in data.train]
    val = [replace(entry, names=("desk",) * len(entry.names)) for entry in data.val]
    data = replace(data, train=train, val=val, classes=("crate",))
    assert card_for(dest3d.preset("finetune", {"init": "starter"}), data).classes == (
        "crate",
        "desk",
    )


def test_fine_tuning_learns_a_new_class(tmp_path):
    names = tuple("seat" if name == "sofa" else name for name in ROOM.names)
    room = replace(ROOM, names=names)
    entries = [detdata.Entry(room.name, room.name, room.boxes, names, lambda: room)]
    data = detdata.Dataset("one room", tuple(sorted(set(names))), entries, entries)
    changes = {"init": "starter", "steps": 60, "inputs.points": 8000, "mirrors": 1}
    tuned = dest3d.train(dest3d.preset("finetune", changes), data, tmp_path, loggers=())
    found = tuned.predict(SCAN, 0.05)
    seats = found.boxes[np.array(found.labels) == "seat"]
    iou = detheads.box_iou(torch.tensor(ROOM.boxes).double(), torch.tensor(seats))
    assert (iou[np.array(names) == "seat"].amax(1) > 0.25).float().mean() > 0.5


def test_it_finds_the_furniture_of_real_rooms(detector, samples):
    hits = []
    for path in sorted(samples.glob("rooms/scannet/*_00.npz")):
        truth, (boxes, labels, scores) = (
            detdata.read_labels(path.with_suffix(".json")),
            detector.predict(path, 0.01),
        )
        found = hulls(boxes), detdata.class_indices(labels, detector.classes), scores
        true = truth.boxes, detdata.class_indices(truth.names, detector.classes)
        hits.append(
            detheads.judge_scene(
                detheads.Detections(*map(torch.tensor, found)), *map(torch.tensor, true)
            )
        )
    result = detheads.average_precision(hits, len(detector.classes))
    assert np.nansum(result.ap[0] * result.truths) / result.truths.sum() > 0.55


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
def test_cuda_gives_the_boxes_of_the_cpu(detector):
    expected, found = detector.predict(SCAN), Detector.load("starter", "cuda").predict(SCAN)
    assert found.labels == expected.labels
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
