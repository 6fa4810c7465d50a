"""What was exported to a folder. CSV and GLB have no place for a seal, and may be scans too."""

import hashlib
import json
from pathlib import Path

from detdata.files import reading, write_text

_NAME = ".dest3d-exports"


def exported_to(folder: Path) -> dict[str, list[str]]:
    """Each file's name, with the digests of its last two versions."""
    if not (folder / _NAME).exists():
        return {}
    with reading(folder / _NAME, "list of exports"):
        return dict(json.loads((folder / _NAME).read_bytes()))


def note_exports(folder: Path, contents: dict[str, bytes]) -> None:
    """Call it before writing the files, so that a kill leaves none of them unknown."""
    known = exported_to(folder)
    for name, content in contents.items():
        present = [digest((folder / name).read_bytes())] if (folder / name).exists() else []
        known[name] = [digest(content), *(one for one in present if one in known.get(name, []))]
    write_text(folder / _NAME, json.dumps(known, indent=1))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
