"""Check dest3d on a GPU, with nothing installed: `python check_gpu.py [FOLDER [GROUP...]]`.

It runs every kernel against its reference and the golden cases, takes steps with every preset, and
prints the benchmark table. Without a GPU it runs the same tests in Triton's interpreter.
Given groups of the benchmark, it runs only those.
"""

import os
import platform
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parent.absolute()
TESTS = [
    *(f"packages/{name}" for name in ("pcserialize", "issm", "pcbackbones", "detheads")),
    *(
        f"apps/train/tests/test_{name}.py"
        for name in ("golden_vdetr", "golden_point_models", "on_gpu", "starter")
    ),
    "tests/test_large_tensors.py",
]
PATHS = list(map(str, [*ROOT.glob("packages/*/src"), ROOT / "apps/train/src", ROOT / "peers"]))
LIBRARIES = "numpy scipy numba lazy_loader hypothesis lightning safetensors rich pydantic"
"""Beside torch, Triton and pytest. They can be brought along in peers/."""
WORKERS = 6
"""Test processes, where pytest-xdist is there. Most of their time goes on compiling."""


def python(*arguments: object) -> int:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(PATHS)}
    return subprocess.call([sys.executable, *map(str, arguments)], cwd=ROOT, env=environment)


def require_libraries() -> None:
    sys.path += PATHS
    if missing := [name for name in LIBRARIES.split() if not find_spec(name)]:
        # All of them, since each needs a version of NumPy that suits the others.
        sys.exit(
            f"This Python lacks {', '.join(missing)}. Run this in a checkout that has a network, "
            "and bring its peers/ folder here:\n"
            "echo torch | uv pip install --excludes - --target peers "
            f"--python-version {platform.python_version()} "
            f"--python-platform {platform.machine()}-unknown-linux-gnu {LIBRARIES}"
        )


def main() -> int:
    require_libraries()
    import torch  # only now, since it looks for NumPy

    out = Path(sys.argv[1] if sys.argv[1:] else ROOT / "runs/gpu").absolute()
    out.mkdir(parents=True, exist_ok=True)
    benchmark = "-m", "benchmarks", "--device", "cuda", "--out", out / "benchmark.json"
    if groups := sys.argv[2:]:
        return python(*benchmark, *groups)

    *shared, large = TESTS
    pytest = "-m", "pytest", "-q", "--tb=short", "-k", "triton or cuda"
    workers = ["-n", WORKERS] if find_spec("xdist") else []
    failed = python(*pytest, *workers, f"--junitxml={out / 'tests.xml'}", *shared)
    if not torch.cuda.is_available():
        print("There is no GPU here, so the kernels were only interpreted, and nothing is timed.")
        return failed
    failed |= python(*pytest, large)  # alone, since each fills the card
    return failed | python(*benchmark)


if __name__ == "__main__":
    sys.exit(main())
