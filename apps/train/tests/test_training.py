"""Runs that are repeated, killed, shared between processes, or hit by faults."""

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import dest3d
import detdata
from dest3d.errors import UsageError
from dest3d.training import loop, memory, step
from dest3d.training.checkpoint import Checkpoint
from dest3d.training.folder import RunFolder

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.fixture(scope="module")
def train(toy_config, scans):
    return "train", "--config", toy_config("dest_vdetr"), "--data", scans, "--device", "cpu"


def state(run):
    checkpoint = Checkpoint.load(run / "last.ckpt")
    return checkpoint.weights, checkpoint.optimizer["state"]


def finish(process):
    out, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    return out, err


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.communicate()[1]
        time.sleep(0.01)


def test_a_small_dest_learns_two_rooms_by_heart(tmp_path):
    rooms = detdata.generated_rooms(detdata.RoomSettings(train=2, val=1, points=2000))
    small = {
        "inputs": {"points": 2000, "eval_points": 2000},
        "backbone": {"voxel": 0.08, "widths": [16, 32], "blocks": [1, 1], "width": 32},
        "backbone.points": 128,
        "head": {"width": 32, "queries": 48},
        "decoder.layer.state_hidden": 32,
    }
    recipe = {"epochs": 60, "validate_every": 60, "augment.enabled": False, "optimizer.rate": 0.01}
    seen = replace(rooms, val=rooms.train)
    detector = dest3d.train(dest3d.preset("dest_tiny", small | recipe), seen, tmp_path)
    result = dest3d.evaluate(detector, seen)
    assert result.mAP25 > 0.7 and result.mAP50 > 0.4


def test_the_seed_governs_everything_and_a_config_repeats_a_run(cli, train, tmp_path):
    cli(*train, "--seed", 5, "--out", tmp_path / "a")
    cli(
        "train",
        "--config",
        tmp_path / "a/config.yaml",
        "--workers",
        1,
        "--device",
        "cpu",
        "--out",
        tmp_path / "b",
    )
    cli(*train, "--seed", 6, "--out", tmp_path / "c")
    torch.testing.assert_close(state(tmp_path / "a"), state(tmp_path / "b"), atol=0, rtol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(state(tmp_path / "a"), state(tmp_path / "c"))


@on_posix
def test_a_run_that_is_killed_or_stopped_ends_as_one_left_alone(cli, start, train, tmp_path):
    long = *train, "--epochs", 24, "--validate-every", 3
    cli(*long, "--out", tmp_path / "alone")

    run = tmp_path / "run"
    process = start(*long, "--out", run)
    wait_for(run / "last.ckpt", process)
    process.kill()
    process.communicate()
    for number in (signal.SIGTERM, signal.SIGINT):
        process = start("train", "--resume", "--out", run, "--device", "cpu")
        assert any(", step" in line for line in process.stderr)
        process.send_signal(number)
        assert "Stopped and saved" in process.stderr.read()
        assert process.wait() == 128 + number
    assert not (run / "metrics.json").exists()

    for _ in range(2):  # the second finds nothing left to do
        cli("train", "--resume", "--out", run, "--device", "cpu")
        torch.testing.assert_close(state(run), state(tmp_path / "alone"), atol=0, rtol=0)
    ours, theirs = (json.loads((r / "metrics.json").read_text()) for r in (run, tmp_path / "alone"))
    assert ours | {"seconds": 0} == theirs | {"seconds": 0}


def test_a_full_disk_leaves_the_last_checkpoint(cli, refusal, train, tmp_path, monkeypatch):
    save, calls = torch.save, []

    def fill_up(content, file):
        if calls:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        calls.append(save(content, file))

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", fill_up)
        assert "free space" in refusal(
            *train, "--epochs", 2, "--validate-every", 1, "--out", tmp_path
        )
    assert Checkpoint.load(tmp_path / "last.ckpt").history.step == 2
    assert not list(tmp_path.glob(".*"))
    assert "Wrote" in cli("train", "--resume", "--out", tmp_path)


@pytest.mark.parametrize(("fault", "behind"), [("nan", 0), ("nan", 1), ("memory", 0)])
def test_a_bad_step_is_explained_and_reaches_no_file(
    cli, refusal, train, tmp_path, monkeypatch, fault, behind
):
    monkeypatch.setitem(loop._STEPS_BEHIND, "cpu", behind)  # 1 is as on a GPU
    batch_loss, steps = step.batch_loss, []

    def failing(network, batch, *options):
        steps.append(batch.names)
        if len(steps) == 4 and fault == "memory":
            torch.empty(1 << 50)
        if len(steps) == 4:
            batch.clouds[0][:, 3:] = torch.nan
        return batch_loss(network, batch, *options)

    monkeypatch.setattr(step, "batch_loss", failing)
    message = refusal(*train, "--epochs", 3, "--validate-every", 1, "--out", tmp_path)
    assert (f"step 4, on {', '.join(steps[3])}" if fault == "nan" else "--accumulate") in message
    assert all(weight.isfinite().all() for weight in state(tmp_path)[0].values())
    assert "Wrote" in cli("train", "--resume", "--out", tmp_path, "--accumulate", 2)


def test_a_run_does_not_resume_on_other_data(cli, refusal, train, scans, tmp_path):
    data = shutil.copytree(scans, tmp_path / "data")
    cli(*train, "--data", data, "--out", tmp_path / "run")
    scan, labels = data / "train/room0000.ply", data / "train/room0000.json"
    points = bytearray(original := scan.read_bytes())
    points[-10] ^= 1
    scan.write_bytes(points)
    assert "have changed" in refusal("train", "--resume", "--out", tmp_path / "run")
    scan.write_bytes(original)
    assert "Wrote" in cli("train", "--resume", "--out", tmp_path / "run")
    labels.write_text('{"boxes": []}')
    assert "have changed" in refusal("train", "--resume", "--out", tmp_path / "run")


def test_runs_that_start_together_never_share_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: RunFolder.claim(None, "vdetr"), range(32)))
    assert len(folders) == 32

    asked = RunFolder(tmp_path / "asked")
    asked.require_empty(), asked.require_empty()
    assert RunFolder.claim(asked, "vdetr") == asked
    with pytest.raises(UsageError, match="Another run has taken"):
        RunFolder.claim(asked, "vdetr")


@pytest.mark.parametrize("preset", ["dest_vdetr", "3detr_m_replace"])
def test_checkpointing_changes_no_weight(cli, toy_config, tmp_path, preset):
    for value in (False, True):
        cli(
            "train",
            "--config",
            toy_config(preset),
            "--checkpointing",
            value,
            "--device",
            "cpu",
            "--out",
            tmp_path / str(value),
        )
    torch.testing.assert_close(state(tmp_path / "True"), state(tmp_path / "False"), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("scenes", "expected"), [(8, (False, 1)), (3.5, (True, 1)), (1, (True, 4))]
)
def test_the_batch_is_kept_by_checkpointing_first_and_accumulation_last(
    cli, train, tmp_path, monkeypatch, scenes, expected
):
    from dest3d.config.job import read_config

    measure, sizes = memory._kept_bytes, {}
    monkeypatch.setattr(
        memory, "_memory", lambda *_: memory._RESERVE + scenes * 1e9 * memory._HEADROOM
    )
    monkeypatch.setattr(
        memory,
        "_kept_bytes",
        lambda *a: sizes.setdefault(a[-1], measure(*a)) and (4e8 if a[-1] else 1e9),
    )
    cli(*train, "--batch-size", 4, "--out", tmp_path)
    job = read_config(tmp_path / "config.yaml")
    assert (job.checkpointing, job.accumulate) == expected
    assert sizes.get(True, 0) < 0.6 * sizes[False]


# Has each process save its own weights when training ends.
SPY = """
import os, sys, torch
from dest3d.cli import main
from dest3d.training.loop import Loop
fit = Loop.fit
def fit_and_save(self, *arguments, **options):
    fit(self, *arguments, **options)
    torch.save(dict(self.detector.network.named_parameters()), f"rank{self.fabric.global_rank}.pt")
Loop.fit = fit_and_save
main(sys.argv[1:])
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


@on_posix
@pytest.mark.parametrize("launcher", ["one SLURM task", "srun", "torchrun"])
def test_two_processes_stay_in_step_even_without_boxes(
    cli, start, train, toy_config, scans, tmp_path, launcher
):
    data = shutil.copytree(scans, tmp_path / "data")
    (data / "train/room0000.json").write_text('{"boxes": []}')
    (tmp_path / "spy.py").write_text(SPY)
    command = ["spy.py", *train, "--data", data, "--epochs", 3, "--devices", 2]
    local = ONE_THREAD | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    tasks = [{"SLURM_NTASKS": "1"}]
    if launcher == "srun":  # and parts of a batch, with weights that get no gradient
        job = {"SLURM_NTASKS": "2", "SLURM_STEP_ID": "0", "SLURM_NODEID": "0"}
        tasks = [job | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
        command += ["--config", toy_config("3detr_m_add"), "--backbone.detach", "--batch-size", 4]
        command += ["--accumulate", 2, "--checkpointing", True]
    elif launcher == "torchrun":
        address = "--master-addr", "127.0.0.1", "--master-port", local["MASTER_PORT"]
        command = ["-m", "torch.distributed.run", "--nproc-per-node", 2, *address, *command]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, command)], cwd=tmp_path, env=local | task, **pipes
        )
        for task in tasks
    ]
    out, err = map("".join, zip(*map(finish, processes), strict=True))
    assert out.count("Wrote") == 1 and "BatchNorm is not synchronised" in err
    torch.testing.assert_close(
        *(torch.load(tmp_path / f"rank{r}.pt") for r in (0, 1)), atol=0, rtol=0
    )

    (run,) = (tmp_path / "runs").iterdir()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in the others, since it changes the rounding
    one = json.loads(cli("eval", run, "--json", "--device", "cpu"))
    torch.set_num_threads(threads)
    assert len(one["scenes"]) == 3
    assert one.items() <= json.loads((run / "metrics.json").read_text()).items()
    if launcher == "one SLURM task":
        two = start("eval", run, "--json", "--device", "cpu", "--devices", 2, env=ONE_THREAD)
        assert json.loads(finish(two)[0]) == one
