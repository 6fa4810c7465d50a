"""The model that ships with the app."""

from pathlib import Path

FILE = Path(__file__).with_name("starter.safetensors")


def names_starter(path: Path) -> bool:
    """A user's own model file or run folder of that name comes first."""
    return path == Path("starter") and not (path.is_file() or (path / "model.safetensors").exists())
