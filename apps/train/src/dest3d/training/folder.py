"""The run folder."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dest3d.config.job import read_yaml
from dest3d.errors import UsageError


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @staticmethod
    def claim(asked: "RunFolder | None", preset: str) -> "RunFolder":
        """Take the folder that was asked for, or else the next free one under runs/.

        Of two runs that start together, only one can create a folder or its config.
        """
        if asked is not None:
            asked.path.mkdir(parents=True, exist_ok=True)
            try:
                asked.config.touch(exist_ok=False)
            except FileExistsError:
                raise UsageError(
                    f"Another run has taken {asked.path}. Choose another --out"
                ) from None
            return asked
        Path("runs").mkdir(exist_ok=True)
        path, numbers = Path("runs", preset), itertools.count(2)
        while True:
            try:
                path.mkdir()
            except FileExistsError:
                path = Path("runs", f"{preset}-{next(numbers)}")
            else:
                return RunFolder(path)

    def require_empty(self) -> None:
        if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
            raise UsageError(
                f"{self.path} is not empty. Continue its run with --resume, or choose another --out"
            )

    def record(self) -> dict[str, Any]:
        """What the config says of the run beside its settings."""
        return read_yaml(self.config).get("record") or {}

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "last.ckpt"

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"
