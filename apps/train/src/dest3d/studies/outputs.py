"""Telling the files that a study wrote from a user's own. A CSV has no room for a checksum."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dest3d.errors import UsageError
from detdata.files import reading, write_text

RESULTS = "table.md", "table.csv", "plot.html"


@dataclass(frozen=True)
class Outputs:
    folder: Path
    overwrite: bool = False

    def require_replaceable(self, names: Iterable[str]) -> None:
        """Refuse any of these files that is not just as a study left it."""
        written = self._written()
        for name in [] if self.overwrite else names:
            if (self.folder / name).exists() and written.get(name) != self._checksum(name):
                raise UsageError(
                    f"{self.folder / name} is edited, or not from this study. "
                    "Choose another --out, or add --overwrite"
                )

    @contextmanager
    def replacing(self, names: Sequence[str]) -> Iterator[None]:
        """Stands around the writing of these files."""
        self.require_replaceable(names)
        yield
        checksums = {name: self._checksum(name) for name in names}
        write_text(self._record, json.dumps(self._written() | checksums))

    def _written(self) -> dict[str, int]:
        if not self._record.exists():
            return {}
        with reading(self._record, "list of checksums"):
            return dict(json.loads(self._record.read_bytes()))

    def _checksum(self, name: str) -> int:
        return zlib.crc32((self.folder / name).read_bytes())

    @property
    def _record(self) -> Path:
        return self.folder / ".dest3d-checksums.json"
