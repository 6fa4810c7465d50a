import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = sorted(path.name for path in (ROOT / "packages").iterdir() if path.is_dir())
LAYERS = ["config", "model", "evaluation", "training", "studies", "cli"]


def imports_under(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_of_the_app_uses_only_those_before_it(layer):
    names = [name.split(".") for name in imports_under(ROOT / "apps/train/src/dest3d" / layer)]
    allowed = {"errors", "starter", *LAYERS[: LAYERS.index(layer) + 1]}
    assert {name[1] for name in names if name[0] == "dest3d"} <= allowed
    assert not {name[0] for name in names} & {"tyro", "rich"}


@pytest.mark.parametrize("package", PACKAGES)
def test_only_issm_imports_a_sibling(package):
    imported = {
        name.partition(".")[0] for name in imports_under(ROOT / "packages" / package / "src")
    }
    allowed = {package, "pcserialize"} if package == "issm" else {package}
    assert imported & {*PACKAGES, "dest3d"} == allowed


@pytest.mark.parametrize("package", PACKAGES)
def test_the_readme_example_runs(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "packages" / package / "README.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert "assert" in example
    exec(example, {})
