"""How long a run is."""

import json
from dataclasses import replace

import pytest

import dest3d
from dest3d.config.toys import toy_of
from dest3d.training import schedule
from dest3d.training.history import History
from dest3d.training.schedule import Schedule


@pytest.mark.parametrize(
    ("changes", "scenes", "steps"),
    [
        ({}, 2, 600),
        ({}, 20, 3000),
        ({}, 512, 3072),
        ({}, 1200, 7200),
        ({"epochs": 5}, 20, 50),
        ({"epochs": 5, "steps": 7}, 20, 7),
        ({"max_time": "1m"}, 20, None),
    ],
)
def test_the_data_sets_the_length_unless_a_limit_is_given(changes, scenes, steps):
    assert Schedule(dest3d.preset("dest_tiny", changes), scenes // 2, 2).steps == steps


def test_a_slow_machine_takes_longer_and_says_so():
    plan, slow = Schedule(dest3d.preset("dest_tiny"), 256, 2), History(step=301, seconds=600)
    assert plan.progress(slow) == 301 / 3072
    assert plan.status(slow) == "epoch 2, step 301 of 3,072, 92 min left"
    assert plan.status(History(step=1)) == "epoch 1, step 1 of 3,072"
    timed = replace(plan, settings=dest3d.preset("dest_tiny", {"max_time": "11m"}))
    assert timed.status(slow) == "epoch 2, step 301, 60 s left"


def test_a_run_without_limits_ends_and_validates_after_each_quarter(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_EPOCHS", 4)
    dest3d.train(replace(toy_of(dest3d.preset("3detr")), epochs=None), out=tmp_path)
    validations = json.loads((tmp_path / "metrics.json").read_text())["validations"]
    assert [validation["step"] for validation in validations] == [2, 4, 6, 8]
