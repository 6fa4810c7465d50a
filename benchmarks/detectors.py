"""What users wait for: a prediction and a training step, beside the time of their multiply-adds."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

import detdata
from benchmarks.measure import Case, milliseconds
from dest3d.detector import Detector
from dest3d.presets import PRESETS
from dest3d.training.batches import Batches
from dest3d.training.data import card_for, open_data
from dest3d.training.job import job_from
from dest3d.training.module import batch_loss


def _sparse(features, weight, sources, *_, out_val=None):
    return 2 * int((sources >= 0).sum()) * weight.shape[1] * weight.shape[2]


def _spatial_scan(inputs, *_, out_val=None):
    """Three matmuls a direction."""
    return 2 * 3 * inputs[0].numel() * inputs[4].shape[-1]


def _attention(query, key, *_, out_val=None, **__):
    return 2 * 2 * query.numel() * key.shape[-2]


def multiply_adds(work) -> int:
    formulas = {
        torch.ops.pcbackbones.sparse_conv: _sparse,
        torch.ops.issm.spatial_scan: _spatial_scan,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    }
    for formula in formulas.values():
        formula._get_raw = True  # tensors, not their shapes
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        work()
    return counter.get_total_flops() // 2


def detector(preset: str) -> Iterator[Case]:
    rooms = detdata.RoomSettings(train=1, val=1, points=50_000)
    job = job_from(replace(PRESETS[preset].settings, rooms=rooms), preset=preset)
    data = open_data(job)
    model, room = Detector(card_for(job, data)), data.train[0].load()
    batch, network = Batches(data.train, job, model.card, 1)[0], model.network
    optimizer = torch.optim.AdamW(network.parameters(), 1e-6, fused=True)

    def step():
        batch_loss(network, batch, "float32").total.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    square = torch.randn(1024, 1024)
    speed = 1024**3 / milliseconds(lambda: square @ square)
    predict = partial(model.predict, detdata.Scan(room.xyz, room.rgb))
    floor = multiply_adds(predict) / speed
    yield Case(f"predict, {preset}", predict, "its multiply-adds", floor, 1.5)
    floor = 3 * multiply_adds(partial(batch_loss, network, batch, "float32")) / speed
    yield Case(f"training step, {preset}", step, "its multiply-adds", floor, 2)
