import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = sorted(path.name for path in (ROOT / "packages").iterdir() if path.is_dir())


@pytest.mark.parametrize("package", PACKAGES)
def test_only_issm_imports_a_sibling(package):
    imported = set()
    for path in (ROOT / "packages" / package / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [a.name for a in node.names]
                )
                imported |= {name.partition(".")[0] for name in names}
    allowed = {package, "pcserialize"} if package == "issm" else {package}
    assert imported & {*PACKAGES, "dest3d"} == allowed


@pytest.mark.parametrize("package", PACKAGES)
def test_the_readme_example_runs(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "packages" / package / "README.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert "assert" in example
    exec(example, {})
