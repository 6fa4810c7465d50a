"""The manual's examples, run as they are written, but cut short."""

import json
import re
import shlex
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

import detdata
from dest3d.config.presets import PRESETS
from dest3d.errors import UsageError

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT = (
    "--steps=1 --batch-size=1 --inputs.points=3000 --inputs.eval-points=3000 --head.queries=12 "
    "--rooms.train=2 --rooms.val=1"
)


def examples(page):
    return re.findall(r"```(sh|python|yaml|json)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def home(plugin, scans, toy, golden_weights, tmp_path, monkeypatch, page):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dest3d.training.run.report", lambda *_: "")  # slow, and tested elsewhere
    for name in ("rooms", "scannet", "sunrgbd"):
        shutil.copytree(scans, name)
    shutil.copytree(scans / "val", "new-scans", ignore=shutil.ignore_patterns("*.json"))
    shutil.copy(next(scans.glob("val/*.ply")), "scan.ply")
    if "scannet_540ep.pth" in page.read_text("utf-8"):
        torch.save({"model": golden_weights("vdetr_decoder_scannet")}, "scannet_540ep.pth")
    else:  # with no published checkpoint to fit, toys will do
        for name, preset in PRESETS.items():
            monkeypatch.setitem(PRESETS, name, preset._replace(settings=toy(name)))
    yield
    shutil.rmtree(tmp_path / "runs", ignore_errors=True)  # a full-size run takes a gigabyte


def run_line(cli, line):
    line = re.sub(r"--rooms.meshes \S+", "", line)  # the tests run without Debian's furniture
    match shlex.split(line.replace("apps/train", "dest3d train"), comments=True):
        case ["uv", "run", "dest3d", "train", *options]:
            assert "mAP@0.25" in cli("train", *options, *SHORT.split())
        case ["uv", "run", "dest3d", "study", name, *options]:
            is_large = "--data" in options  # test_models.py trains their models
            short = "--toy", "--seeds=0", f"--out=runs/{name}", *["--dry-run"] * is_large
            assert cli("study", name, *options, *short)
        case ["uv", "run", "dest3d", "review", *options]:
            with patch("dest3d.cli.review._wait_for_ctrl_c"):
                assert cli("review", *options, "--no-browser").startswith("http://127.0.0.1:")
        case ["uv", "run", "dest3d", *arguments]:
            assert cli(*arguments)
        case ["uvx", "nox", "-s", session]:  # this and the next would run the tests again
            assert f"def {session}(" in (ROOT / "noxfile.py").read_text("utf-8")
        case ["sudo", "apt", "install", "sweethome3d-furniture"]:
            pass
        case ["uv", "pip", "install", "pooled-decoder/"]:  # `nox -s wheels` really installs it
            pass
        case ["python", script, *_]:
            assert (ROOT / script).is_file()
        case _:
            pytest.fail(f"cannot run {line!r}")


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.stem)
def test_the_examples_run(cli, home, page):
    for language, text in examples(page):
        if language == "sh":
            for line in text.replace("\\\n", "").splitlines():
                run_line(cli, line)
        elif language == "yaml":
            Path("mine.yaml").write_text(text)
            assert "mAP25" in cli("study", "mine.yaml", "--toy", "--seeds=0")
        elif language == "json":
            Path("labels.json").write_text(text)
            assert len(detdata.read_labels("labels.json").boxes) == len(json.loads(text)["boxes"])
        elif "use_cuda_graph" in text:
            cli("train", "--preset=groupfree_s", "--out=runs/mine", *SHORT.split())
            if torch.cuda.is_available():
                exec(text, {})
            else:
                with pytest.raises(UsageError, match="needs a model on a GPU"):
                    exec(text, {})
        else:
            exec(text.replace('"epochs": 25', '"epochs": 1'), {})


def test_the_manual_shows_the_decoder_that_is_tested():
    for name in ("pooled_decoder.py", "pyproject.toml"):
        text = (Path(__file__).with_name("pooled-decoder") / name).read_text("utf-8")
        assert text in (ROOT / "docs/extending.md").read_text("utf-8")


def test_the_links_lead_somewhere():
    for page in [*PAGES, *ROOT.glob("[ap]*/*/README.md")]:
        targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text("utf-8"))
        assert [target for target in targets if not (page.parent / target).exists()] == []
