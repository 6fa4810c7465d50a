"""Training, scoring and predicting from Python."""

import json
import logging
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning.fabric.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dest3d
import detdata
from dest3d.config.job import read_config
from dest3d.config.toys import toy_of


def own_dataset(shift=0.0):
    rooms = [detdata.generate_room(i, detdata.RoomSettings(points=2000)) for i in range(3)]
    rooms = [replace(room, xyz=room.xyz + np.float32(shift)) for room in rooms]
    entries = [detdata.Entry(r.name, r.name, r.boxes, r.names, lambda r=r: r) for r in rooms]
    classes = tuple(sorted({name for room in rooms for name in room.names}))
    return detdata.Dataset("my rooms", classes, entries[:2], entries[2:])


def test_a_preset_takes_changes_by_dotted_name():
    settings = dest3d.preset("dest_tiny", {"epochs": 25, "head.queries": 128})
    assert (settings.epochs, settings.max_time, settings.head.queries) == (25, None, 128)
    starter = dest3d.Detector.load("starter").card.settings
    assert dest3d.preset("finetune", {"init": "starter"}).backbone == starter.backbone
    with pytest.raises(dest3d.UsageError, match=r"at head\.querys"):
        dest3d.preset("dest_tiny", {"head.querys": 1})


def test_python_trains_as_the_command_does_in_a_thread_and_leaves_the_process_alone(
    trained, scans, tmp_path, capsys
):
    def process():
        loggers = map(logging.getLogger, ("", "dest3d", "lightning.fabric", "lightning.pytorch"))
        return (
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
            list(warnings.filters),
            [(logger.level, list(logger.handlers)) for logger in loggers],
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
        )

    settings, before = read_config(trained / "config.yaml"), process()
    capsys.readouterr()
    with ThreadPoolExecutor(1) as pool:
        detector = pool.submit(dest3d.train, settings, scans, tmp_path).result()
        result = pool.submit(dest3d.evaluate, detector, scans).result()
    assert process() == before and capsys.readouterr().out == ""
    if not torch.cuda.is_available():
        theirs = dest3d.Detector.load(trained).network.state_dict()
        torch.testing.assert_close(detector.network.state_dict(), theirs, atol=0, rtol=0)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (result.mAP25, result.mAP50) == (metrics["mAP25"], metrics["mAP50"])


def test_a_dataset_of_ones_own_trains_stops_and_resumes_with_any_logger(refusal, tmp_path):
    class Impatient(dest3d.Monitor):
        def step(self, progress, status):
            self.should_stop = True

    settings, run = replace(toy_of(dest3d.preset("groupfree_s")), epochs=3), tmp_path / "run"
    loggers = ["tensorboard", "csv", own := CSVLogger(tmp_path, "mine")]
    with pytest.raises(dest3d.Stopped, match="at step 2"):
        dest3d.train(settings, own_dataset(), run, loggers=loggers, monitor=Impatient())
    with pytest.raises(dest3d.UsageError, match="have changed"):
        dest3d.train(settings, own_dataset(shift=0.01), run, resume=True)
    assert "began on a Dataset" in refusal("train", "--resume", "--out", run)
    assert "needs --data" in refusal("eval", run)

    detector = dest3d.train(settings, own_dataset(), run, resume=True, loggers=loggers[:2])
    assert list(dest3d.evaluate(detector, own_dataset()).scenes) == ["room0002"]
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("loss/total")] == [1, 2, 3]
    first, second = (path.read_text() for path in sorted(run.glob("csv/*/metrics.csv")))
    assert len(first.splitlines()) == 3 and "validation/mAP25" in second
    assert (tmp_path / own.log_dir / "metrics.csv").read_text() == first


def test_a_logger_is_named_by_its_class_or_function(
    cli, refusal, toy_config, tmp_path, monkeypatch
):
    (tmp_path / "my_logs.py").write_text(
        "from lightning.fabric.loggers import CSVLogger\ndef make(): return CSVLogger('elsewhere')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    train = "train", "--config", toy_config("3detr"), "--out", "run", "--loggers"
    assert "no logger 'cvs'" in refusal(*train, "cvs")
    assert "without arguments" in refusal(*train, "lightning.fabric.loggers.CSVLogger")
    assert "tensorboard" not in cli(*train, "my_logs.make")
    assert list(tmp_path.glob("elsewhere/*/*/metrics.csv"))


def test_a_list_of_scans_gives_a_list(trained, scans):
    detector, path = dest3d.Detector.load(trained), scans / "val/room0004.ply"
    scan = detdata.read_scan(path)
    points = np.column_stack([scan.xyz, scan.rgb])
    alone, results = detector.predict(points.tolist(), 0), detector.predict([path, scan, points], 0)
    assert len(results) == 3 and detector.predict([]) == []
    for found in results:
        np.testing.assert_allclose(found.boxes, alone.boxes, atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="only there are loaders forked")
def test_loader_processes_take_a_data_set_that_cannot_be_pickled(tmp_path):
    settings = toy_of(dest3d.preset("dest_tiny", {"epochs": 1}))
    detector = dest3d.train(settings, own_dataset(), tmp_path, workers=1, loggers=())
    assert detector.classes == own_dataset().classes
