"""Opening the authors' checkpoints without running their pickles."""

import argparse
import pickle
import re
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dest3d.errors import UsageError
from dest3d.model.published.legacy import load_legacy
from detdata.files import DataError, reading, require_modest_archive

_NUMPY = {"scalar": np.float64().__reduce__()[0], "_reconstruct": np.empty(0).__reduce__()[0]}
_PLAIN_DATA: list[Any] = [
    argparse.Namespace,
    defaultdict,
    dict,
    np.dtype,
    np.ndarray,
    *(type(np.dtype(code)) for code in "?ilqfd"),
    *(
        (f, f"numpy.{core}.multiarray.{name}")
        for name, f in _NUMPY.items()
        for core in ("core", "_core")
    ),
]


class Checkpoint(NamedTuple):
    weights: dict[str, Tensor]
    options: dict[str, Any]
    """The command line that trained it."""

    def count(self, prefix: str) -> int:
        """How many numbered modules stand under a name."""
        pattern = re.compile(re.escape(prefix) + r"\.(\d+)\.")
        return len({match[1] for key in self.weights if (match := pattern.match(key))})


def read_checkpoint(path: Path) -> Checkpoint:
    with reading(path, "PyTorch checkpoint"), torch.serialization.safe_globals(_PLAIN_DATA):
        try:
            if zipfile.is_zipfile(path):
                require_modest_archive(path)
                content = torch.load(path, map_location="cpu", weights_only=True)
            else:
                content = load_legacy(path)
        except pickle.UnpicklingError as error:
            if not zipfile.is_zipfile(path) and "it names" not in str(error):
                raise
            raise DataError(
                f"{path} holds more than tensors and plain data, and would have to run code to "
                "load. If you trust it, load it yourself and save only its 'model' entry"
            ) from error
    weights = content.get("model", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(w, Tensor) for w in weights.values()):
        raise UsageError(f"{path} has no 'model' entry of weights. Give the authors' checkpoint")
    options = content.get("args", content.get("config", {}))
    return Checkpoint(
        {key.removeprefix("module."): weight for key, weight in weights.items()},
        vars(options) if isinstance(options, argparse.Namespace) else dict(options),
    )
