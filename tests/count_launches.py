"""Count the kernels that a training step would launch, without a GPU.

The step runs on tensors without memory. Each of torch's operators that computes anything counts as
one kernel, so a card's profiler finds somewhat more. The optimiser is left out.
"""

from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import torch
import triton
from lightning.fabric.utilities import move_data_to_device
from torch.utils._python_dispatch import TorchDispatchMode

import dest3d
import detheads
import issm
import pcbackbones
from dest3d.training.batches import Batches
from dest3d.training.card import card_for
from dest3d.training.data import open_data
from dest3d.training.step import batch_loss

SCENES = 8
launches = Counter()


class Counting(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace != "aten":  # ours, whose insides count
            with self:
                key = torch.DispatchKey.CompositeExplicitAutograd
                return operator._op_dk(key, *args, **kwargs or {})
        if not (operator.is_view or "empty" in str(operator) or "view" in str(operator)):
            launches["torch"] += 1
        return operator(*args, **kwargs or {})


def any_match(costs, *_):
    return [cost.new_empty(cost.shape[:3], dtype=torch.int64) for cost in costs]


def count(preset):
    job = dest3d.preset(preset, {"rooms.train": SCENES, "rooms.val": 1})
    data = open_data(job)
    card = card_for(job, data)
    batch = move_data_to_device(Batches(data.train, job, card, SCENES, for_gpu=True)[0], "meta")
    network = dest3d.Detector(card).network.to("meta")
    launches.clear()
    with (
        patch.object(triton.JITFunction, "run", lambda *_, **__: launches.update(["Triton"])),
        patch("torch.autocast", lambda *_, **__: nullcontext()),  # the meta device has none
        patch("pcserialize.codes.device_type", lambda _: "cuda"),
        patch("detheads.heads.vdetr_loss.hungarian_match", any_match),
        issm.use_kernel("triton"),
        pcbackbones.use_kernel("triton"),
        detheads.use_kernel("triton"),
        Counting(),
    ):
        batch_loss(network, batch, "float32").total.backward()
    print(f"{preset}: a step of {SCENES} scenes launches {launches.total():,}: {dict(launches)}")


if __name__ == "__main__":
    for name in ("dest_vdetr", "dest_groupfree_s", "dest_starter"):
        count(name)
