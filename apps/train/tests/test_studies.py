import csv
import shlex

import pytest

from dest3d.studies.plan import BUILT_IN, read_study, rows_of


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_study_has_no_run_twice(tmp_path, name):
    """test_models.py trains their models, and test_docs.py runs those on generated rooms."""
    study, source = read_study(name)
    jobs = [
        str(job) for row in rows_of(study, source, {}, tmp_path, False) for job in row.runs.values()
    ]
    assert len(set(jobs)) == len(jobs)
    assert study.published.keys() <= study.variants.keys()


def test_a_built_in_study_runs_through_with_its_trials(cli, tmp_path):
    table = cli("study", "dest_trials", "--toy", "--seeds", 0, "--out", tmp_path)
    assert all(f"| {variant} |" in table for variant in read_study("dest_trials")[0].variants)
    assert "generated rooms" in table and "paper |" not in table


def test_an_own_grid_is_listed_run_once_and_kept_as_text(cli, refusal, scans, tmp_path):
    grid = (
        "settings: {preset: dest_vdetr}\nvariants: {'=A1|<b>': {}}\ngrid: "
        "{optimizer.rate: [1e-3, 0.01]}\nseeds: [0, 1]"
    )
    (tmp_path / "mine.yaml").write_text(grid)
    study = "study", tmp_path / "mine.yaml", "--toy", "--data", scans, "--out", tmp_path / "my runs"
    commands = cli(*study, "--dry-run").splitlines()
    assert len(commands) == 4
    cli(*shlex.split(commands[0])[1:])
    assert cli(*study, "--dry-run").splitlines() == commands[1:]

    (model,) = tmp_path.glob("*/*/model.safetensors")
    written = model.stat().st_mtime_ns
    assert r"| =A1\|\<b\> | 0.01 |" in cli(*study)
    assert model.stat().st_mtime_ns == written and cli(*study, "--dry-run") == ""
    with (tmp_path / "my runs/table.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["variant"] for row in rows] == ["'=A1|<b>"] * 2 and rows[0]["mAP50 deviation"]
    assert "other settings" in refusal(*study, "--set", "optimizer.clip=1")


def test_a_study_replaces_only_what_it_wrote(cli, refusal, tmp_path):
    (tmp_path / "mine.yaml").write_text("settings: {preset: 3detr}")
    study = "study", tmp_path / "mine.yaml", "--toy", "--out", tmp_path
    for name in ("table.md", "table.csv", "plot.html", "seed-0.yaml"):
        (tmp_path / name).write_text("my notes")
        assert f"{name} is edited, or not from this study" in refusal(*study)
        assert (tmp_path / name).read_text() == "my notes" and not (tmp_path / "seed-0").exists()
        (tmp_path / name).unlink()

    assert cli(*study) == cli(*study)
    table = tmp_path / "table.csv"
    table.write_text((ours := table.read_text()) + "my remark")
    assert "--overwrite" in refusal(*study) and table.read_text().endswith("my remark")
    cli(*study, "--overwrite")
    assert table.read_text() == ours


def test_a_variant_changes_only_what_it_names(tmp_path):
    text = "settings: {preset: vdetr, decoder: {layers: 3}}\nvariants: {a: {decoder: {heads: 2}}}"
    (tmp_path / "mine.yaml").write_text(text)
    (row,) = rows_of(*read_study(str(tmp_path / "mine.yaml")), {}, None, False)
    assert [(job.decoder.layers, job.decoder.heads) for job in row.runs.values()] == [(3, 2)]


def test_the_papers_figures_stand_beside_scannet_results(cli, samples, tmp_path):
    from dest3d.studies.summary import summarize

    cli(
        "study",
        "dest_orders",
        "--toy",
        "--seeds",
        0,
        "--data",
        samples / "scannet_votenet",
        "--out",
        tmp_path,
    )
    study, source = read_study("dest_orders")
    rows = [
        row._replace(runs=dict([*row.runs.items()][:1]))
        for row in rows_of(study, source, {}, None, True)
    ]
    assert "| mean AP50 51.1 |" in summarize(study, rows, tmp_path, is_full_size=True)
