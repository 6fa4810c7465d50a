"""From a folder of scans to boxes and pictures."""

import json
import shutil

import numpy as np
import pytest
import torch

import detdata
from dest3d import Detector
from dest3d.evaluation.splits import shortfalls
from dest3d.model.predictions import ScenePredictions
from dest3d.model.tiling import predict_by_tiles, predict_crowded
from detdata.geometry import inside, turn_matrix
from detheads import Proposals, box_iou

ROOM = detdata.generate_room(2, detdata.RoomSettings(points=6000))


def floor_of(count):
    rooms = [detdata.generate_room(i, detdata.RoomSettings(points=3000)) for i in range(count)]
    shifts = [np.array([7.3 * (i % 4), 7.3 * (i // 4), 0], np.float32) for i in range(count)]
    xyz = np.concatenate([room.xyz + shift for room, shift in zip(rooms, shifts, strict=True)])
    boxes = np.concatenate(
        [r.boxes + np.pad(s, (0, 4)) for r, s in zip(rooms, shifts, strict=True)]
    )
    names = tuple(name for room in rooms for name in room.names)
    return detdata.Scene("floor", xyz, np.concatenate([room.rgb for room in rooms]), boxes, names)


def test_check_describes_a_scan_and_a_folder(cli, scans):
    scan, xyz = scans / "val/room0004.ply", detdata.read_scan(scans / "val/room0004.ply").xyz
    report = json.loads(cli("check", scan, "--json"))
    assert (report["points"], report["min"], report["max"]) == (
        len(xyz),
        [*xyz.min(0)],
        [*xyz.max(0)],
    )
    assert "Nothing looks wrong" in cli("check", scan)
    assert "4 to train on, 3 to validate on, rotated" in cli("check", scans)
    assert json.loads(cli("check", scans, "--json"))["classes"]["door"]["train"] > 0


def test_prepare_view_and_train_on_a_raw_release(cli, toy_config, samples, tmp_path):
    assert "2 prepared, 0 there already, 0 failed" in cli(
        "prepare", samples / "sunrgbd_raw", "--out", tmp_path / "data", "--workers", 1
    )
    cli(
        "train",
        "--config",
        toy_config("3detr_sunrgbd"),
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path / "run",
    )
    assert "label_version: v1" in (tmp_path / "run/config.yaml").read_text()


def test_a_model_of_rooms_sees_camera_views_with_their_floor_at_zero(
    cli, trained, samples, monkeypatch
):
    predict_scene, floors = Detector.predict_scene, []

    def spy(detector, scene, *arguments, **keywords):
        floors.append(np.percentile(scene.xyz[:, 2], 0.5))
        return predict_scene(detector, scene, *arguments, **keywords)

    monkeypatch.setattr(Detector, "predict_scene", spy)
    monkeypatch.setattr(Detector, "classes", (*Detector.load(trained).classes[:-1], "night_stand"))
    cli("eval", trained, "--data", samples / "sunrgbd_mmdet3d")
    Detector.load(trained).predict(samples / "sunrgbd_mmdet3d/points/000017.bin")
    assert floors[0] == pytest.approx(floors[1], abs=1e-4) and -0.1 < floors[0] < 0


def test_capped_points_are_said_to_cost_the_published_score(samples):
    from dest3d.config.presets import PRESETS

    data = detdata.open_dataset(samples / "sunrgbd_votenet")
    for preset, warns in [("vdetr_sunrgbd", True), ("3detr_sunrgbd", False)]:
        assert (
            any(
                "cut to 50,000" in line for line in shortfalls(data, PRESETS[preset].settings, True)
            )
            == warns
        )


def test_view_shows_truth_beside_predictions_and_writes_ply(cli, trained, scans, tmp_path):
    scan = scans / "val/room0004.ply"
    cli("predict", trained, scan, "--out", tmp_path, "--min-score", 0, "--ply")
    cli("view", scan, "--boxes", tmp_path / "room0004.json", "--out", tmp_path / "view.html")
    for name in ("view.html", "room0004.html"):
        page = (tmp_path / name).read_text("utf-8")
        assert '"truth": true' in page and '"truth": false' in page
    cli("view", scan, "--out", tmp_path / "view.ply")
    for name in ("view.ply", "room0004.boxes.ply"):
        assert len(detdata.read_scan(tmp_path / name).xyz) > len(detdata.read_scan(scan).xyz) + 1000


def test_an_upright_model_lines_the_walls_up(cli, toy_config, tmp_path):
    cli("train", "--config", toy_config("dest_vdetr"), "--out", tmp_path)
    detector, turn = Detector.load(tmp_path), turn_matrix(np.radians(30))
    straight = detector.predict(detdata.Scan(ROOM.xyz, ROOM.rgb), 0)
    turned = detector.predict(detdata.Scan(ROOM.xyz @ turn.T + 1000, ROOM.rgb), 0)
    assert not straight.boxes[:, 6].any()
    np.testing.assert_allclose(np.degrees(turned.boxes[:, 6]), 30, atol=0.2)
    assert np.abs(turned.boxes[:, :3] - 1000).max() < 5


def test_an_evident_frame_is_used_but_training_wants_it_stated(
    refusal, toy_config, trained, tmp_path
):
    detector = Detector.load(trained)
    with pytest.raises(detdata.DataError, match=r"too small for a room\. Give its --units"):
        detector.predict(detdata.Scan(ROOM.xyz / 100, ROOM.rgb))
    for xyz, option, stated in [
        (ROOM.xyz * 1000, "--units, perhaps mm", {"units": 0.001}),
        (ROOM.xyz[:, [0, 2, 1]] * [1, 1, -1], "--up=y", {"up": "y"}),
    ]:
        scan = detdata.Scan(xyz, ROOM.rgb)
        guessed, told = detector.predict(scan, 0), detector.predict(scan, 0, **stated)
        np.testing.assert_array_equal(guessed.boxes, told.boxes)
        detdata.write_ply(tmp_path / "data/a.ply", detdata.Scan(xyz, ROOM.rgb))
        (tmp_path / "data/a.json").write_text(
            '{"boxes": [{"label": "a", "center": [0, 0, 0], "size": [1, 1, 1]}]}'
        )
        assert option in refusal(
            "train",
            "--config",
            toy_config("vdetr"),
            "--data",
            tmp_path / "data",
            "--out",
            tmp_path / "run",
        )
    assert not (tmp_path / "run").exists()


def test_a_label_outside_the_classes_is_refused_by_file(refusal, toy_config, scans, tmp_path):
    message = refusal(
        "train",
        "--config",
        toy_config("vdetr"),
        "--data",
        scans,
        "--classes",
        "door",
        "--out",
        tmp_path,
    )
    assert "room0000.ply has the label" in message


def test_fewer_scenes_than_a_batch_train(cli, toy_config, scans, tmp_path):
    cli(
        "train",
        "--config",
        toy_config("vdetr"),
        "--data",
        scans,
        "--batch-size",
        8,
        "--data-fraction",
        0.75,
        "--out",
        tmp_path,
    )
    assert "the batch size is 3" in (tmp_path / "report.html").read_text("utf-8")


def test_bare_points_with_gaps_suffice(cli, toy_config, tmp_path):
    cli("train", "--config", toy_config("3detr_m"), "--out", tmp_path)
    xyz = ROOM.xyz[:300].astype(np.float64)
    xyz[::7] = np.nan
    assert np.isfinite(Detector.load(tmp_path).predict(xyz, 0).boxes).all()


def test_a_stray_point_far_away_does_no_harm(trained):
    xyz = ROOM.xyz.copy()
    xyz[7] = 5000
    assert np.abs(Detector.load(trained).predict(detdata.Scan(xyz, ROOM.rgb), 0).boxes).max() < 10


def test_a_floor_has_no_doubled_or_cut_object(trained):
    floor = floor_of(12)
    sizes = [inside(floor.xyz, box, 0.03).sum() for box in floor.boxes]

    def oracle(tile):
        """Finds each object that it sees, a little off. Those that are cut get half a box,
        scored best."""
        seen = np.array([inside(tile.xyz, box, 0.031).sum() for box in tile.boxes])
        boxes, is_cut = torch.tensor(tile.boxes[seen > 0]), torch.tensor((seen < sizes)[seen > 0])
        boxes[is_cut, 3:6] /= 2
        boxes[:, :2] += 0.02 * boxes[:, 3:5] * torch.randn(len(boxes), 2).clamp(-1, 1)
        labels = torch.eye(len(seen))[seen > 0]
        return ScenePredictions(Proposals(boxes, 0.5 + 0.4 * is_cut, labels), [], boxes[:, :3])

    found = predict_by_tiles(floor, oracle, Detector.load(trained).card).result
    assert len(found.boxes) == len(floor.boxes)
    assert box_iou(found.boxes, torch.tensor(floor.boxes)).amax(0).min() > 0.9


def test_a_floor_is_trained_on_in_pieces_and_predicted_whole(cli, toy_config, tmp_path):
    floor = floor_of(8)
    detdata.write_ply(tmp_path / "data/floor.ply", detdata.Scan(floor.xyz, floor.rgb))
    detdata.write_labels(tmp_path / "data/floor.json", detdata.Labels(floor.boxes, floor.names))
    cli(
        "train",
        "--config",
        toy_config("dest_vdetr"),
        "--data",
        tmp_path / "data",
        "--out",
        tmp_path / "run",
    )
    found = Detector.load(tmp_path / "run").predict(tmp_path / "data/floor.ply", 0)
    assert len(found.boxes) > 30 and np.ptp(found.boxes[:, 0]) > 20


def test_a_crowd_is_not_capped_by_the_queries(trained):
    places = np.stack(np.meshgrid(np.arange(15), np.arange(14), [1]), -1).reshape(-1, 3) * 0.55
    boxes = np.column_stack([places, np.full((210, 3), 0.4), np.zeros(210)]).astype(np.float32)
    xyz = np.random.default_rng(0).uniform(-0.2, 0.2, (20, 210, 3)) + places
    hall = detdata.Scene("hall", xyz.reshape(-1, 3).astype(np.float32), None, boxes, ("a",) * 210)

    def with_50_queries(tile):
        seen = torch.tensor(tile.boxes[[inside(tile.xyz, box).sum() == 20 for box in tile.boxes]])[
            :50
        ]
        return ScenePredictions(
            Proposals(seen, torch.ones(len(seen)), torch.ones(len(seen), 1)), [], seen[:, :3]
        )

    found = predict_crowded(hall, with_50_queries, Detector.load(trained).card).result
    assert len(found.boxes) == 210


def test_no_command_replaces_a_file_that_is_not_its_own(cli, trained, scans, tmp_path, capsys):
    scan, page = scans / "val/room0004.ply", tmp_path / "room0004.html"
    predict, view = (
        ("predict", trained, scan, "--out", tmp_path, "--ply"),
        ("view", scan, "--out", page),
    )
    for command in (predict, predict, view):
        cli(*command)
    for command, file in [(predict, page), (view, page), (predict, page.with_suffix(".boxes.ply"))]:
        file.write_bytes(edited := file.read_bytes() + b" ")
        with pytest.raises(SystemExit):
            cli(*command)
        assert file.read_bytes() == edited
        cli(*command, "--overwrite")


def test_a_model_is_not_scored_on_scans_that_it_was_trained_on(cli, trained, scans, tmp_path):
    shutil.copytree(scans, tmp_path, dirs_exist_ok=True)
    for suffix in (".ply", ".json"):
        shutil.copy(tmp_path / f"train/room0001{suffix}", tmp_path / f"val/renamed{suffix}")
    scenes = json.loads(cli("eval", trained, "--data", tmp_path, "--json"))["scenes"]
    assert sorted(scenes) == ["room0004", "room0005", "room0006"]


def test_one_scan_without_colour_does_not_turn_colour_off(cli, toy_config, scans, tmp_path):
    data = shutil.copytree(scans, tmp_path / "data")
    grey = detdata.Scan(detdata.read_scan(data / "train/room0001.ply").xyz)
    detdata.write_ply(data / "train/room0001.ply", grey)
    cli("train", "--config", toy_config("dest_tiny"), "--data", data, "--out", tmp_path / "run")
    detector = Detector.load(tmp_path / "run")
    assert detector.card.settings.inputs.color and len(detector.predict(grey, 0).boxes)


def test_a_config_cannot_ask_for_all_memory(refusal, tmp_path):
    (tmp_path / "a.yaml").write_text("{preset: dest_tiny, backbone.widths: [32, 64, 9000000]}")
    assert "widths must be at most" in refusal("train", "--config", tmp_path / "a.yaml")
