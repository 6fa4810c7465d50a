"""Under SLURM's variables. No test here needs SLURM."""

import os
import shutil

import pytest
import torch

from dest3d.cli.launch import new_fabric
from dest3d.training.checkpoint import Checkpoint


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def pretend(**variables):
        job = {"JOB_ID": 7, "JOB_NAME": "job", "PROCID": 0, "LOCALID": 0, "NODEID": 0} | variables
        os.environ.update({f"SLURM_{name}": str(value) for name, value in job.items()})

    return pretend


def test_a_stray_checkpoint_is_not_resumed(cli, slurm, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(trained / "last.ckpt", "hpc_ckpt_1.ckpt")
    train = "train", "--config", trained / "config.yaml", "--seed", 1, "--device", "cpu", "--out"
    cli(*train, "outside")
    slurm(NTASKS=1)
    cli(*train, "inside")
    runs = (Checkpoint.load(tmp_path / run / "last.ckpt").weights for run in ("inside", "outside"))
    torch.testing.assert_close(*runs, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("variables", "devices", "words"),
    [
        ({"NTASKS": 2, "STEP_ID": 0}, 1, "2 tasks, which do not fit --devices 1"),
        ({"NTASKS": 2, "STEP_ID": 0, "NNODES": 2}, 2, "do not fit --devices 2 and --nodes 1"),
        ({"NTASKS": 2}, 2, "Put srun before it"),
    ],
)
def test_a_job_of_other_processes_gets_one_message(
    refusal, slurm, trained, variables, devices, words
):
    slurm(**variables)
    assert words in refusal("train", "--device", "cpu", "--devices", devices)
    assert "do not fit --devices 3" in refusal("eval", trained, "--device", "cpu", "--devices", 3)


def test_srun_gives_each_task_its_rank(slurm):
    slurm(NTASKS=4, NNODES=2, STEP_ID=0, PROCID=3, LOCALID=1, NODEID=1)
    fabric = new_fabric("cpu", devices=2, nodes=2)
    assert (fabric.global_rank, fabric.local_rank, fabric.world_size) == (3, 1, 4)


def test_torchrun_with_other_processes_gets_one_message(refusal, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "torchrun started 2 processes" in refusal("train", "--device", "cpu")
