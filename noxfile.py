"""The project's checks. Each runs in the workspace's own environment, which uv keeps up to date."""

from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests"]


def uv_run(session: nox.Session, *command: str) -> None:
    session.run("uv", "run", "--quiet", *command, external=True)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after -- go to pytest."""
    uv_run(session, "pytest", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check all code with ruff."""
    uv_run(session, "ruff", "check")
    uv_run(session, "ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source with mypy."""
    sources = [*Path().glob("packages/*/src"), *Path().glob("apps/*/src")]
    uv_run(session, "mypy", *map(str, sorted(sources)))


@nox.session
def spconv(session: nox.Session) -> None:
    """Test the spconv backend against our kernels. It needs no GPU."""
    tests = "packages/pcbackbones/tests/test_spconv.py", "apps/train/tests/test_golden_vdetr.py"
    extra = "--with", "spconv-cu118>=2.3.8"
    uv_run(session, *extra, "python", "-c", "import spconv")  # or its tests would be skipped
    uv_run(session, *extra, "python", "-m", "pytest", *tests, "-k", "spconv")


@nox.session
def mamba(session: nox.Session) -> None:
    """Test our scan and the mamba-ssm backend against that package. It needs no GPU or nvcc."""
    target = session.create_tmp()
    # Its source is enough, so its CUDA build and its heavy dependencies are left out.
    session.env.update(MAMBA_SKIP_CUDA_BUILD="TRUE", MAMBA_FORCE_BUILD="TRUE", PYTHONPATH=target)
    for packages in (["einops", "wheel"], ["--no-build-isolation", "mamba-ssm"]):
        uv_run(session, "uv", "pip", "install", "--no-deps", "--target", target, *packages)
    uv_run(session, "pytest", "packages/issm/tests/test_mamba.py")


@nox.session
def bench(session: nox.Session) -> None:
    """Time the operators beside their references and floors. Arguments after -- go to it."""
    peers = [
        "fpsample",
        "spconv-cu118; sys_platform == 'linux'",
        "hilbertsfc; python_version >= '3.12'",
    ]
    extra = [f"--with={peer}" for peer in peers]
    uv_run(session, *extra, "python", "-m", "benchmarks", *session.posargs)
