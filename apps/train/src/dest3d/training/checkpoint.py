"""last.ckpt: Lightning's checkpoint, written atomically and read without running code."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from detdata.files import reading, replacing, require_format

FORMAT_VERSION = 1


class CheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint | {"dest3d_format": FORMAT_VERSION}, file)

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        with reading(Path(path), "checkpoint"):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
            version = checkpoint["dest3d_format"]
        require_format(path, version, FORMAT_VERSION, "dest3d")
        return checkpoint
