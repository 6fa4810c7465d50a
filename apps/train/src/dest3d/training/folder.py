"""The run folder."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dest3d.errors import UsageError


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def new(cls, out: Path | None, preset: str) -> Self:
        """The folder that was asked for if it is empty, or else the next free one under runs/."""
        if out is None:
            names = (preset if n == 1 else f"{preset}-{n}" for n in itertools.count(1))
            return cls(next(path for name in names if not (path := Path("runs", name)).exists()))
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise UsageError(
                f"{out} is not empty. Continue its run with --resume, or choose another --out"
            )
        return cls(out)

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

    @property
    def logs(self) -> Path:
        return self.path / "tensorboard"
