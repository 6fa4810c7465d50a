import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def test_every_triton_kernel_compiles_and_fits_a_consumer_card():
    pytest.importorskip("triton")
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py")]
    jobs = [
        subprocess.Popen([*command, a], stdout=subprocess.PIPE, env=environment)
        for a in ("80", "90")
    ]
    rows = [json.loads(line) for job in jobs for line in job.communicate()[0].splitlines()]
    assert [job.returncode for job in jobs] == [0, 0]

    written = sum(
        path.read_text().count("_kernel(\n") for path in ROOT.glob("packages/*/src/**/gpu.py")
    )
    assert len({(row["kernel"], row["architecture"]) for row in rows}) == 2 * written
    assert [row for row in rows if row["shared"] > 99 * 1024 or row["spilled"]] == []
