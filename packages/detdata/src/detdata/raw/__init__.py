"""Making a benchmark's raw release ready to train on, at full resolution."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from detdata.files import DataError
from detdata.layouts.prepared import MANIFEST, read_manifest, write_manifest, write_scene
from detdata.raw.scannet import scannet_scenes
from detdata.raw.sunrgbd import sunrgbd_scenes
from detdata.records import Scene


@dataclass(frozen=True)
class Preparation:
    """The work of turning a raw release of ScanNet or SUN RGB-D into a prepared folder."""

    out: Path
    benchmark: str
    label_version: str
    total: int
    waiting: dict[Path, Callable[[], Scene]]
    """The scenes that `out` does not have yet."""

    @classmethod
    def plan(cls, source: Path, out: Path, label_version: Literal["v1", "v2"] = "v1") -> Self:
        """`label_version` chooses SUN RGB-D's labels."""
        kind, scenes = ("scannet", "v2"), scannet_scenes(source)
        if not scenes:
            kind, scenes = ("sunrgbd", label_version), sunrgbd_scenes(source, label_version)
        if not scenes:
            raise DataError(
                f"{source} is no raw release. Give the folder that holds scans/ or SUNRGBD/"
            )
        resumes = (out / MANIFEST).exists() and read_manifest(out)[:2] == kind
        if not resumes and out.exists() and any(out.iterdir()):
            raise DataError(f"{out} holds something else. Choose another --out")
        files = {out / f"{name}.npz": load for name, load in scenes.items()}
        return cls(out, *kind, len(files), {f: load for f, load in files.items() if not f.exists()})

    def run(self, workers: int | None = None) -> Iterator[str | None]:
        """Yield, for each waiting scene, why it failed or None. A failure loses no other scene."""
        write_manifest(self.out, self.benchmark, self.label_version, complete=False)
        workers = max(1, min(workers or os.cpu_count() or 1, len(self.waiting), 32))
        pool, complete = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")), True
        try:
            for failure in (pool.map if workers > 1 else map)(_convert, self.waiting.items()):
                complete &= failure is None
                yield failure
        finally:
            pool.shutdown(cancel_futures=True)
        write_manifest(self.out, self.benchmark, self.label_version, complete)


def _convert(job: tuple[Path, Callable[[], Scene]]) -> str | None:
    path, load = job
    try:
        write_scene(path, load())
    except DataError as error:
        return str(error)
    return None
