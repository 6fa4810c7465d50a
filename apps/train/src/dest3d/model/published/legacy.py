"""torch's format from before version 1.6, which its own safe loader refuses."""

import argparse
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "HalfStorage": torch.float16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_CONTAINERS = {
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): defaultdict,
    ("__builtin__", "dict"): dict,
    ("argparse", "Namespace"): argparse.Namespace,
}


class _Reader(pickle.Unpickler):
    """Builds containers and tensors alone. NumPy's values, which are only metrics, are dropped."""

    def __init__(self, file: BinaryIO, room: int) -> None:
        super().__init__(file, encoding="latin-1")
        self.storages: dict[str, Tensor] = {}
        self.room = room

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda flat, offset, size, stride, *_: flat.as_strided(size, stride, offset)
        if module.partition(".")[0] == "numpy" or (module, name) == ("_codecs", "encode"):
            return type("Dropped", (), dict.fromkeys(["__init__", "__setstate__"], lambda *_: None))
        if (module, name) not in _CONTAINERS:
            raise pickle.UnpicklingError(f"it names {module}.{name}")
        return type(name, (_CONTAINERS[module, name],), {})  # so the file cannot alter the real one

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, _, count, *_ = saved
        if key not in self.storages:
            self.room -= count * dtype.itemsize
            if self.room < 0:
                raise ValueError("it claims more numbers than it holds")
            self.storages[key] = torch.zeros(count, dtype=dtype)
        return self.storages[key]


def load_legacy(path: Path) -> Any:
    """Five pickles, of which the fourth is the content; then each storage's count and bytes."""
    with path.open("rb") as file:
        if _Reader(file, 0).load() != _MAGIC:
            raise ValueError("it does not start as one")
        _protocol, _system = _Reader(file, 0).load(), _Reader(file, 0).load()
        reader = _Reader(file, path.stat().st_size)
        content = reader.load()
        for key in _Reader(file, 0).load():
            file.seek(8, 1)
            raw = reader.storages[key].view(torch.uint8).numpy()
            if file.readinto(raw) != len(raw):
                raise ValueError("it ends too soon")
    return content
