"""The state machines as constants of a compiled or exported graph."""

from typing import Any

import torch

from pcserialize._tables import Curve, machine


def machine_on(device: torch.device, curve: Curve, encodes: bool, bits: int) -> tuple[Any, ...]:
    head, table = (_table(index, curve, encodes, bits).to(device) for index in (0, 1))
    return head, table, *_counts(curve, encodes, bits)


@torch.compiler.assume_constant_result
def _table(index: int, curve: Curve, encodes: bool, bits: int) -> torch.Tensor:
    return torch.tensor(machine(curve, encodes, bits)[index], dtype=torch.int64)


@torch.compiler.assume_constant_result
def _counts(curve: Curve, encodes: bool, bits: int) -> tuple[int, int]:
    return machine(curve, encodes, bits)[2:]
