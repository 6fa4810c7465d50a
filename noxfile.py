"""The project's checks. Most run in the workspace's own environment, which uv keeps up to date."""

import os
import re
import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

import nox

nox.options.default_venv_backend = "none"
nox.options.sessions = ["lint", "types", "tests"]

ROOT = Path(__file__).parent
MEMBERS = [*ROOT.glob("packages/*"), ROOT / "apps/train"]
OLDEST_TORCH = "torch==2.11.0"
"""It brings the oldest Triton, 3.6."""
STACKS = {"oldest": ["3.14", OLDEST_TORCH, "numpy<2.4"], "newest": ["3.15"], "no_triton": ["3.14"]}
"""A Python, and any pins. Triton 3.6's interpreter fails on loops under a later NumPy."""


def uv_run(session: nox.Session, *command: str) -> None:
    session.run("uv", "run", "--quiet", *command, external=True)


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, in a process for each core up to four. Arguments after -- go to pytest."""
    session.env["OMP_NUM_THREADS"] = "1"
    spread = "--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"
    uv_run(session, "pytest", *spread, *session.posargs)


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
    python = older_python(session, "spconv-cu118>=2.3.8")
    session.run(python, "-c", "import spconv", external=True)  # or its tests would be skipped
    session.run(python, "-m", "pytest", *tests, "-k", "spconv", external=True)


@nox.session
def mamba(session: nox.Session) -> None:
    """Test our scan and the mamba-ssm backend against that package. It needs no GPU or nvcc."""
    target = session.create_tmp()
    # Its source is enough, so its CUDA build and its heavy dependencies are left out.
    session.env.update(MAMBA_SKIP_CUDA_BUILD="TRUE", MAMBA_FORCE_BUILD="TRUE", PYTHONPATH=target)
    for packages in (["einops", "wheel"], ["--no-build-isolation", "mamba-ssm"]):
        uv_run(session, "uv", "pip", "install", "--no-deps", "--target", target, *packages)
    uv_run(session, "pytest", "packages/issm/tests/test_mamba.py")


@nox.session(name="compile")
@nox.parametrize("triton", ["oldest", "newest"])
def compile_kernels(session: nox.Session, triton: str) -> None:
    """Compile each Triton kernel for five generations of GPU, and count launches. It needs none."""
    oldest = ["--isolated", f"--with={OLDEST_TORCH}"] if triton == "oldest" else []
    script = "tests/compile_kernels.py", "75", "80", "86", "90", "120"
    uv_run(session, *oldest, "python", *script)
    if triton == "newest":
        uv_run(session, "python", "tests/count_launches.py")


@nox.session
def bench(session: nox.Session) -> None:
    """Time our work beside its peers and floors. Arguments after -- go to it, such as --help."""
    peers = ["fpsample", "spconv-cu118; sys_platform == 'linux'", "hilbertsfc"]
    peers += ["matplotlib", "plyfile"]  # VoteNet's evaluator imports these
    session.run(older_python(session, *peers), "-m", "benchmarks", *session.posargs, external=True)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual and the API reference, as site/html/index.html. A dead link fails it."""
    source = ROOT / "site/source"
    shutil.rmtree(source, ignore_errors=True)
    # The pages keep their places, so that the same links work here and in the repository.
    shutil.copytree(ROOT / "docs", source / "docs")
    for page in [ROOT / "README.md", *(page for path in MEMBERS for page in path.glob("*.md"))]:
        (copy := source / page.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(page, copy)
    (source / "api").mkdir()
    for name in (marker.parent.name for path in MEMBERS for marker in path.glob("src/*/py.typed")):
        (source / f"api/{name}.md").write_text(f"# {name}\n\n::: {name}\n")
    uv_run(session, "--isolated", "--only-group=docs", "zensical", "build", "--clean", "--strict")


def new_environment(session: nox.Session, folder: Path, python: str, *wanted: object) -> Path:
    """Returns its interpreter."""
    session.run("uv", "venv", "--quiet", "--clear", "--python", python, folder, external=True)
    interpreter = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    install = "uv", "pip", "install", "--quiet", "--python", interpreter
    session.run(*install, *map(str, wanted), external=True)
    return interpreter


def older_python(session: nox.Session, *wanted: str) -> Path:
    """Python 3.12 with our libraries and our source, for peers that have no newer build."""
    projects = [tomllib.loads((m / "pyproject.toml").read_text())["project"] for m in MEMBERS]
    ours = tuple(project["name"] for project in projects)
    needs = {n for project in projects for n in project["dependencies"] if not n.startswith(ours)}
    session.env["PYTHONPATH"] = os.pathsep.join(str(member / "src") for member in MEMBERS)
    folder = Path(session.create_tmp(), "environment").absolute()
    return new_environment(session, folder, "3.12", *needs, "pytest", "hypothesis", *wanted)


@nox.session
@nox.parametrize("stack", list(STACKS))
def versions(session: nox.Session, stack: str) -> None:
    """Run the tests on the oldest and the newest Python and torch, and without Triton."""
    members = [f"--editable={path}" for path in MEMBERS]
    python, *pins = STACKS[stack]
    folder = Path(session.create_tmp(), "environment").absolute()
    interpreter = new_environment(session, folder, python, *members, *pins, "--group=dev")
    if stack == "no_triton":
        session.run("uv", "pip", "uninstall", "--python", interpreter, "triton", external=True)
    session.run(interpreter, "-m", "pytest", *session.posargs, external=True)


@nox.session
def wheels(session: nox.Session) -> None:
    """Install and use each wheel by itself. Then the app from git, and with a plug-in."""
    with tempfile.TemporaryDirectory() as temporary, session.chdir(temporary):
        folder = Path(temporary)
        session.run(
            "uv", "build", "-q", "--all-packages", "--project", ROOT, "-o", folder, external=True
        )
        wheel = {path.name.partition("-")[0]: path for path in folder.glob("*.whl")}
        for readme in sorted(ROOT.glob("packages/*/README.md")):
            package = readme.parent.name
            names = [package, "pcserialize"] if package == "issm" else [package]
            python = new_environment(session, folder / "env", "3.14", *map(wheel.get, names))
            example = re.search(r"```python\n(.*?)```", readme.read_text("utf-8"), re.DOTALL)[1]
            session.run(python, "-c", example, external=True)

        from_git = f"dest3d @ git+{ROOT.as_uri()}#subdirectory=apps/train"
        for run, wanted in {"from-wheels": wheel.values(), "from-git": [from_git]}.items():
            dest3d = new_environment(session, folder / "env", "3.14", *wanted).with_name("dest3d")
            short = "--max-time=5s", "--rooms.train=4", "--rooms.val=2"
            session.run(dest3d, "train", "--preset=dest_tiny", *short, "--out", run, external=True)
            session.run(dest3d, "eval", run, external=True)

        plugin = ROOT / "apps/train/tests/pooled-decoder"
        python = new_environment(session, folder / "env", "3.14", *wheel.values(), plugin)
        pooled = "--preset=dest_tiny", "--decoder.kind=pooled", "--out=pooled", *short
        session.run(python, "-m", "dest3d", "train", *pooled, external=True)
