"""What follows prediction: the report, scoring label files, review and exports."""

import csv
import json
import shutil
import signal
import sys
import urllib.request
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import detdata
from detdata.colours import class_colour


@pytest.fixture
def predictions(scans, tmp_path):
    """The validation scans' true boxes, with scores."""
    for file in scans.glob("val/*.json"):
        labels = detdata.read_labels(file)
        scored = replace(labels, scores=np.full(len(labels.names), 0.9))
        detdata.write_labels(tmp_path / "found" / file.name, scored)
    return tmp_path / "found"


def test_the_report_says_what_went_wrong_in_a_browser(tab, trained):
    tab.open((trained / "report.html").as_uri())
    page = tab.page
    headings = "\n".join(page.locator("h2").all_inner_texts())
    for words in "What went wrong", "Precision and recall", "Worst scans", "Worst scene":
        assert words in headings

    curve = page.locator(".chart").last.locator(".legend .traces").first
    colour = curve.locator(".js-line").evaluate("line => line.style.stroke")
    assert colour == f"rgb{class_colour(curve.text_content())}"

    worst = page.locator("h2:has-text('Worst scans') + table td").all_inner_texts()
    assert f"Worst scene: {worst[0]}," in headings
    found, missed, _ = (int(t.split()[0]) for t in page.locator(".counts b").all_inner_texts()[:3])
    assert found + missed == int(worst[2])
    page.locator(".stage").first.hover()
    tab.picture("report")
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, -100)
    page.wait_for_function(f"scrollY < {before}")
    assert [url for url in tab.requests if not url.startswith(("file:", "data:"))] == []


def test_eval_names_each_mistake_in_label_files(cli, scans, predictions):
    def score():
        return json.loads(cli("eval", "--predictions", predictions, "--data", scans, "--json"))

    assert score()["mAP50"] == pytest.approx(1)

    file = predictions / "room0005.json"
    relabelled, twice, _, *rest = json.loads(file.read_bytes())["boxes"]
    stray = twice | {"center": [0, 0, 50], "score": 0.95}
    boxes = [relabelled | {"label": "harp"}, twice, twice, stray, *rest]
    file.write_text(json.dumps({"boxes": boxes}))
    errors = score()["errors"]
    mistakes = {"wrong_class": 1, "loose_box": 0, "duplicate": 1, "background": 1, "missed": 1}
    assert errors["scenes"]["room0005"]["mistakes"] == mistakes
    assert errors["confusions"] == [{"true": relabelled["label"], "predicted": "harp", "boxes": 1}]
    assert min(errors["costs"][kind] for kind in ("wrong_class", "background", "missed")) > 0
    text = cli("eval", "--predictions", predictions, "--data", scans)
    assert text.partition("Worst scans")[2].splitlines()[3].startswith("room0005")


def test_a_scan_without_predictions_counts_as_missed(cli, refusal, scans, predictions):
    (predictions / "room0004.json").unlink()
    arguments = "eval", "--predictions", predictions, "--data", scans
    scene = json.loads(cli(*arguments, "--json"))["errors"]["scenes"]["room0004"]
    assert scene["mistakes"]["missed"] == scene["boxes"] > 0
    for file in predictions.iterdir():
        file.unlink()
    assert "no label file for any validation scan" in refusal(*arguments)


def test_predict_and_export_list_the_same_boxes(cli, trained, scans, tmp_path):
    out, scan = tmp_path / "found", scans / "val/room0004.ply"
    cli("predict", trained, scan, "--out", out, "--min-score", 0, "--export", "csv", "glb")
    cli("export", out, "--out", tmp_path)
    assert (out / "room0004.glb").exists()
    assert (out / "inventory.csv").read_bytes() == (tmp_path / "inventory.csv").read_bytes()
    with (out / "inventory.csv").open(newline="") as file:
        boxes = np.array([row[3:10] for row in csv.reader(file)][1:], float)
    assert boxes == pytest.approx(detdata.read_labels(out / "room0004.json").boxes)


def test_exports_beside_the_scans_are_not_taken_for_scans(cli, scans, tmp_path):
    folder = shutil.copytree(scans / "val", tmp_path / "rooms")
    cli("export", folder, "--to", "csv", "glb", "--out", folder)
    assert {scan.suffix for scan in detdata.Review(folder).scans} == {".ply"}


def test_check_takes_a_label_file(cli, scans):
    file = scans / "val/room0004.json"
    report = json.loads(cli("check", file, "--json"))
    assert report["boxes"] == len(detdata.read_labels(file).names)
    assert f"checked against {file.with_suffix('.ply')}" in cli("check", file)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_review_serves_until_ctrl_c(start, scans):
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with start("review", scans / "val", "--no-browser", preexec_fn=heed) as review:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(f"{review.stdout.readline().strip()}scans") as reply:
                assert [scan["state"] for scan in json.load(reply)["scans"]] == ["labelled"] * 3
            review.send_signal(signal.SIGINT)
            assert "0 of 3 scans are done" in review.communicate(timeout=30)[1]
            assert review.returncode == 0
        finally:
            review.kill()
