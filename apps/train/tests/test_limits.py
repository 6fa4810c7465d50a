"""A container's cores and memory, from made-up control groups."""

import math
import os

import pytest
import torch

from dest3d.cli import process
from dest3d.config import limits

VERSION_1 = "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n"


@pytest.fixture
def container(tmp_path, monkeypatch):
    """Lays out control groups on a machine of 64 cores, and an environment without settings."""
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "environ", {})

    def lay_out(memberships, files):
        for name, text in ({"memberships": memberships} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    process._binding_quota.cache_clear()
    yield lay_out
    process._binding_quota.cache_clear()


@pytest.mark.parametrize(
    ("memberships", "files", "cores", "memory"),
    [
        ("", {}, 64, math.inf),
        ("0::/\n", {"cpu.max": "max 100000\n", "memory.max": "max\n"}, 64, math.inf),
        ("0::/\n", {"cpu.max": "250000 100000\n", "memory.max": "4096\n"}, 2, 4096),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1, math.inf),
        ("0::/\n", {"cpu.max": "9900000 100000\n"}, 64, math.inf),
        ("0::/a/b\n", {"a/b/cpu.max": "8 1", "a/cpu.max": "3 1", "a/b/memory.max": "7"}, 3, 7),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "4", "cpu/cpu.cfs_period_us": "1"}, 4, math.inf),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, 64, math.inf),
        (VERSION_1, {"memory/docker/a/memory.limit_in_bytes": "99"}, 64, 99),
    ],
)
def test_the_tightest_limit_holds(container, memberships, files, cores, memory):
    container(memberships, files)
    assert (limits.usable_cores(), limits.memory_quota()) == (cores, memory)


def test_the_commands_keep_to_a_quota_and_share_it_among_processes(container, monkeypatch):
    container("0::/\n", {"cpu.max": "600000 100000"})
    monkeypatch.setattr(torch, "set_num_threads", (threads := []).append)
    process.share_cores()
    assert os.environ["OMP_NUM_THREADS"] == "6" and "GOMP_SPINCOUNT" in os.environ
    process.divide_cores(2)
    assert (threads, os.environ["OMP_NUM_THREADS"]) == ([3], "3")


def test_the_users_own_variables_come_first(container):
    container("0::/\n", {"cpu.max": "600000 100000"})
    os.environ.update(OMP_NUM_THREADS="9", OMP_WAIT_POLICY="active")
    process.share_cores()
    process.divide_cores(2)
    assert os.environ["OMP_NUM_THREADS"] == "9" and "GOMP_SPINCOUNT" not in os.environ
