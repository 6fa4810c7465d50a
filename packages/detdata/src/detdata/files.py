"""Reporting bad files, and writing good ones."""

import os
import re
import secrets
import textwrap
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class DataError(ValueError):
    """Input that cannot be used. The message names the file and the remedy."""


@contextmanager
def reading(path: Path, kind: str, may_be_empty: bool = False) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into a `DataError` that names the file."""
    try:
        if path.stat().st_size == 0 and not may_be_empty:
            raise DataError(f"{path} is empty. Save or copy it again")
        yield
    except DataError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise DataError(f"{path} cannot be read ({reason}). Check the path and the file") from error
    except Exception as error:
        reason = textwrap.shorten(str(error), 240) or type(error).__name__
        reason = f"it lacks {reason}" if isinstance(error, KeyError) else reason
        raise DataError(
            f"{path} is not a whole, valid {kind} ({reason}). Save or copy it again"
        ) from error


def folders_under(folder: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """A folder and all below it that are not hidden or `seen`, to which they are added."""
    seen = set() if seen is None else seen
    if folder.resolve() in seen:  # links may form loops
        return
    seen.add(folder.resolve())
    yield folder
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            yield from folders_under(child, seen)


def require_format(path: Path, version: int, newest: int, writer: str) -> None:
    """Refuse a file that a later release of the package `writer` saved."""
    if version > newest:
        raise DataError(f"{path} has format {version}, newer than {newest}. Upgrade {writer}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a scratch path to write to. Only if all goes well does it take the place of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # With its own suffix last, what a kill leaves of it would pass for a broken file of that kind.
    scratch = path.with_name(f".{secrets.token_hex(4)}{path.suffix}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def remove_scratch_files(folder: Path, suffix: str) -> None:
    """Those that `replacing` left in a folder when its process was killed."""
    for scratch in folder.glob(f".{'[0-9a-f]' * 8}{suffix}.partial"):
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically."""
    write_bytes(path, text.encode(errors="replace"))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def sealed(start: str, body: bytes) -> bytes:
    """`start` ends in a comment line, whose {} takes a checksum of the body."""
    return start.format(f"dest3d checksum {zlib.crc32(body)}").encode() + body


def require_replaceable(path: Path, overwrite: bool) -> None:
    """Refuse a file that may hold someone's work: any that is not just as `sealed` made it."""
    if overwrite or not path.exists():
        return
    content = path.read_bytes()
    seal = re.search(rb"dest3d checksum (\d+)[ >-]*\n", content[:100])
    if seal is None or int(seal[1]) != zlib.crc32(content[seal.end() :]):
        raise DataError(
            f"{path} is edited, or not from dest3d. Choose another --out, or add --overwrite"
        )


def require_modest_archive(path: Path) -> None:
    """Refuse a zip file, such as an NPZ, that would unpack to far more than real data does."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(1 << 28, 50 * path.stat().st_size):
        raise DataError(
            f"{path} would unpack to {unpacked / 1e9:.1f} GB, past the limit of 50 times its size. "
            "If it is not damaged, save it without compression"
        )
