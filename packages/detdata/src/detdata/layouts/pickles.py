"""Index pickles, read without running their code."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from detdata.files import DataError, reading

_ALLOWED = {
    ("_codecs", "encode"): codecs.encode,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.float64().__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.empty(1).__reduce_ex__(5)[0],
}


def load_plain_pickle(path: Path) -> Any:
    """Load lists, dictionaries, numbers, text and NumPy arrays, and refuse all else."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            key = module.replace("numpy._core", "numpy.core"), name
            if key not in _ALLOWED:
                raise DataError(
                    f"{path} wants to run {module}.{name}, and only plain data is loaded. "
                    "Make the index again with MMDetection3D's create_data.py"
                )
            return _ALLOWED[key]

    with reading(path, "pickle"), path.open("rb") as file:
        return Unpickler(file).load()
