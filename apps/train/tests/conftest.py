import os
import shutil
import subprocess
import sys
import tomllib
from copy import deepcopy
from pathlib import Path

import pytest

import detdata
from dest3d.cli import main
from dest3d.config import parts
from dest3d.config.presets import PRESETS
from dest3d.config.toys import toy_of


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its standard output."""

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail, and returns its message."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            cli(*arguments)
        assert isinstance(stopped.value.code, str)
        return stopped.value.code

    return run


@pytest.fixture(scope="session")
def start():
    """Starts the real command in a process of its own."""

    def popen(*arguments, **options):
        command = [sys.executable, "-m", "dest3d", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, text=True, **pipes | options)

    return popen


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Four training and three validation rooms, as PLY and JSON, far from the origin."""
    folder = tmp_path_factory.mktemp("scans")
    for index in range(7):
        room = detdata.generate_room(index, detdata.RoomSettings(points=3000, rotated=True))
        stem, away = folder / ("train" if index < 4 else "val") / room.name, [30.0, -7, 2]
        detdata.write_ply(stem.with_suffix(".ply"), detdata.Scan(room.xyz + away, room.rgb))
        labels = detdata.Labels(room.boxes + [*away, 0, 0, 0, 0], room.names)  # noqa: RUF005
        detdata.write_labels(stem.with_suffix(".json"), labels)
    return folder


@pytest.fixture(scope="session")
def toy():
    """Shrinks a preset, keeping the kind of every part."""

    return lambda name: toy_of(PRESETS[name].settings)


@pytest.fixture(scope="session")
def toy_config(toy, tmp_path_factory):
    """Writes a shrunken preset as a file for --config."""
    from dest3d.config.job import job_from, write_config

    def write(name):
        path = tmp_path_factory.mktemp("config") / "config.yaml"
        write_config(path, job_from(toy(name), preset=name), {})
        return path

    return write


@pytest.fixture(scope="session")
def trained(toy_config, scans, tmp_path_factory):
    """The run folder of a toy dest_vdetr."""
    out = tmp_path_factory.mktemp("trained") / "run"
    main(
        [
            "train",
            "--config",
            str(toy_config("dest_vdetr")),
            "--data",
            str(scans),
            "--out",
            str(out),
        ]
    )
    return out


@pytest.fixture
def registry(monkeypatch):
    """Forgets the parts that a test registers."""
    monkeypatch.setattr(parts, "_kinds", deepcopy(parts._kinds))


@pytest.fixture
def plugin(registry, tmp_path_factory, monkeypatch):
    """Lays pooled-decoder/ out as an installer would, on this process's path and its children's."""
    source, site = Path(__file__).with_name("pooled-decoder"), tmp_path_factory.mktemp("site")
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    shutil.copy(source / "pooled_decoder.py", site)
    (info := site / f"pooled_decoder-{project['version']}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    ((group, entries),) = project["entry-points"].items()
    lines = [f"{name} = {target}" for name, target in entries.items()]
    (info / "entry_points.txt").write_text("\n".join([f"[{group}]", *lines]))
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield site
    sys.modules.pop("pooled_decoder", None)
