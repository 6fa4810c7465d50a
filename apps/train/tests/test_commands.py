import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import detdata
import detdata.geometry
from dest3d import Detector
from dest3d.config.job import read_config
from dest3d.config.presets import PRESETS

APP = Path(__file__).parent.parent


def test_the_main_command_runs_a_trial_and_says_so(toy_config, tmp_path):
    command = [sys.executable, APP, "--config", toy_config("dest_vdetr"), "--max-time", "1s"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    for words in ("Wrote runs", "only a trial", "--data DIR", "--preset dest_tiny"):
        assert words in done.stdout
    assert "step 1" in done.stderr and "Warning" not in done.stderr

    run = tmp_path / "runs" / "dest_vdetr"
    names = {
        "model.safetensors",
        "last.ckpt",
        "config.yaml",
        "metrics.json",
        "report.html",
        "tensorboard",
    }
    assert {path.name for path in run.iterdir()} == names
    assert json.loads((run / "metrics.json").read_text())["seconds"] >= 1
    assert torch.load(run / "last.ckpt", weights_only=True)["dest3d_format"] == 2


@pytest.mark.parametrize("name", sorted(PRESETS.keys() - {"finetune"}))
def test_every_preset_trains_saves_reloads_and_predicts(cli, toy_config, scans, tmp_path, name):
    keep_all = "--postprocess.min-points", 0  # untrained boxes may be too small to hold any
    cli("train", "--config", toy_config(name), *keep_all, "--out", tmp_path / "run")
    cli(
        "predict", tmp_path / "run", scans / "val/room0004.ply", "--out", tmp_path, "--min-score", 0
    )
    labels = detdata.read_labels(tmp_path / "room0004.json")
    assert len(labels.boxes) > 0
    # Upright boxes all have the yaw of the walls.
    assert (len(set(labels.boxes[:, 6])) > 1) == name.endswith(("sunrgbd", "starter"))


def test_help_needs_no_torch():
    code = "import sys, dest3d.cli\ntry: dest3d.cli.main([sys.argv[1], '--help'])\n"
    code += "except SystemExit as e: sys.exit(e.code or 'torch' in sys.modules)"
    for command in ("train", "eval", "predict"):
        subprocess.run([sys.executable, "-c", code, command], check=True, capture_output=True)


def test_eval_repeats_the_training_score(cli, trained, scans):
    metrics = json.loads((trained / "metrics.json").read_text())
    scored = json.loads(cli("eval", trained / "model.safetensors", "--data", scans, "--json"))
    assert scored == {key: metrics[key] for key in scored}
    assert list(scored["layers"]) == ["1", "2"]
    text = cli("eval", trained, "--data", scans, "--trials", 2, "--tta")
    for words in (
        "mAP@0.25",
        "3 scenes",
        "mirror images",
        "deviation",
        "recall50",
        "By decoder layer",
    ):
        assert words in text


def test_the_command_and_the_class_predict_alike(cli, trained, scans, tmp_path):
    cli("predict", trained, scans / "val", "--out", tmp_path, "--min-score", 0)
    assert len(list(tmp_path.glob("*.html"))) == 3
    written, detector = detdata.read_labels(tmp_path / "room0005.json"), Detector.load(trained)
    scan = detdata.read_scan(scans / "val/room0005.ply")
    for given in (scans / "val/room0005.ply", np.column_stack([scan.xyz, scan.rgb])):
        found = detector.predict(given, 0)
        assert tuple(found.labels) == written.names
        np.testing.assert_allclose(found.boxes, written.boxes, atol=1e-5)
        np.testing.assert_allclose(found.scores, written.scores, atol=1e-4)
    assert np.abs(written.boxes[:, :2] - [30, -7]).max() < 6  # in the scan's own frame


def test_the_same_room_elsewhere_or_in_millimetres_with_y_up_gives_the_same_boxes(trained, scans):
    detector, scan = Detector.load(trained), detdata.read_scan(scans / "val/room0004.ply")
    here = detector.predict(scan, 0)
    far = detector.predict(detdata.Scan(scan.xyz + 500_000, scan.rgb), 0)
    np.testing.assert_allclose(far.boxes - [*[500_000] * 3, 0, 0, 0, 0], here.boxes, atol=1e-4)

    y_up = detdata.Scan(scan.xyz[:, [0, 2, 1]] * [1000, 1000, -1000], scan.rgb)
    boxes = detector.predict(y_up, 0, up="y", units="mm").boxes[:, [0, 2, 1, 3, 5, 4, 6]]
    np.testing.assert_allclose(boxes / [1000, -1000, *[1000] * 4, 1], here.boxes, atol=1e-4)


def test_one_bad_scan_loses_no_other(refusal, trained, scans, tmp_path, capsys):
    shutil.copy(scans / "val/room0004.ply", tmp_path / "good.ply")
    (tmp_path / "cut.ply").write_bytes((tmp_path / "good.ply").read_bytes()[:5000])
    assert "1 of 2 scans failed" in refusal("predict", trained, tmp_path, "--out", tmp_path / "out")
    assert "cut.ply" in capsys.readouterr().err
    assert (tmp_path / "out/good.json").exists()


def test_predict_replaces_its_own_output_but_not_labels(cli, trained, scans, tmp_path):
    command = "predict", trained, scans / "val/room0004.ply", "--out", tmp_path, "--min-score", 0
    cli(*command), cli(*command)
    file = tmp_path / "room0004.json"
    edited = file.read_text().replace('"label": "', '"label": "my ', 1)
    file.write_text(edited)
    with pytest.raises(SystemExit):
        cli(*command)
    assert file.read_text() == edited
    cli(*command, "--overwrite")
    assert file.read_text() != edited


def test_bad_input_gets_one_message(refusal, trained, scans, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "fake.safetensors").write_text("not a model")
    (tmp_path / "typo.yaml").write_text("preset: vdetr\nhead: {querys: 3}")
    for arguments, words in [
        (("train", "--preset", "best"), "dest_vdetr"),
        (("train", "--data", tmp_path / "empty"), "empty holds no labelled scan"),
        (("train", "--max-time", "soon"), "90s, 5m"),
        (("train", "--head.queries", 5000), "4096 scene points"),
        (("train", "--out", trained), "--resume"),
        (("train", "--resume", "--out", trained, "--seed", 4), "seed is 4, not 0"),
        (("train", "--config", tmp_path / "typo.yaml"), "typo.yaml, at head.querys"),
        (("eval", tmp_path / "fake.safetensors", "--data", scans), "fake.safetensors is not"),
        (("eval", trained / "last.ckpt", "--data", scans), "model.safetensors"),
        (("predict", tmp_path / "none", scans / "val"), "none cannot be read"),
        (("predict", trained, scans / "val", "--backends", "mamba-ssm"), "only on a GPU"),
        (("detect",), "no command 'detect'"),
    ]:
        assert words in refusal(*arguments)


def test_the_version_is_shown(cli):
    assert cli("--version") == f"dest3d {version('dest3d')}\n"


def test_dest_goes_on_a_fusion_backbone_by_settings_alone(cli, toy_config, tmp_path):
    swaps = "--decoder.kind", "dest", "--head.kind", "groupfree", "--decoder.layer.state-hidden", 8
    cli("train", "--config", toy_config("3detr_m_add"), *swaps, "--out", tmp_path)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert [config[part]["kind"] for part in ("backbone", "head", "decoder")] == [
        "3detr",
        "groupfree",
        "dest",
    ]
    assert Detector.load(tmp_path).card.settings.decoder.layer.state_hidden == 8


def test_a_file_swaps_a_part_as_the_command_line_does(refusal, tmp_path):
    file = tmp_path / "swap.yaml"
    file.write_text("{preset: vdetr, head.dropout: 0, head.kind: 3detr, decoder.kind: dest}")
    job = read_config(file)
    assert (job.head.kind, job.head.dropout, job.head.queries) == ("3detr", 0, 1024)
    assert (job.decoder.kind, job.decoder.layers, job.decoder.heads) == ("dest", 8, 4)
    for text, words in [("decoder.kind: rnn", "one of dest, transformer"), ("head: 3", "at head")]:
        file.write_text(f"preset: vdetr\n{text}")
        message = refusal("train", "--config", file)
        assert words in message and "swap.yaml" in message


@pytest.mark.parametrize(
    ("limit", "value", "other"),
    [("epochs", 1, "max_time"), ("max_time", "0.01s", "epochs"), ("steps", 1, "epochs")],
)
def test_one_limit_alone_lifts_the_other(limit, value, other, cli, toy_config, tmp_path):
    file = toy_config("3detr")
    file.write_text(yaml.dump(yaml.safe_load(file.read_text()) | {"epochs": 3, "max_time": "9s"}))
    cli("train", "--config", file, f"--{limit.replace('_', '-')}", value, "--out", tmp_path)
    jobs = [read_config(tmp_path / "config.yaml")]
    for preset in ("3detr", "dest_tiny"):  # one counts epochs, and the other has no limit
        file.write_text(yaml.dump({"preset": preset, limit: value}))
        jobs.append(read_config(file))
    assert [(getattr(job, limit), getattr(job, other)) for job in jobs] == [(value, None)] * 3


def test_one_class_with_no_box_or_200_trains(cli, toy_config, scans, tmp_path):
    for name, count in [("none", 0), ("many", 200), ("one", 1)]:
        shutil.copy(scans / "train/room0000.ply", tmp_path / f"{name}.ply")
        boxes = [
            {"label": "peg", "center": [29 + i / 100, -7, 2.5], "size": [0.5, 0.3, 1]}
            for i in range(count)
        ]
        (tmp_path / f"{name}.json").write_text(json.dumps({"boxes": boxes}))
    for preset in ("dest_vdetr", "groupfree_s", "3detr"):
        out = tmp_path / "runs" / preset
        cli(
            "train",
            "--config",
            toy_config(preset),
            "--data",
            tmp_path,
            "--batch-size",
            1,
            "--out",
            out,
        )
        card = Detector.load(out).card
        assert (card.classes, card.settings.rotated) == (("peg",), False)
        assert card.mean_sizes[0] == pytest.approx((0.5, 0.3, 1))
