"""The detectors on a GPU or, where there is none, on CUDA tensors without memory.

Those catch a tensor on the wrong device, and any wait for one: they have no values to wait for.
"""

import warnings
from contextlib import contextmanager, nullcontext
from dataclasses import replace

import pytest
import torch
from lightning.fabric.utilities import move_data_to_device
from torch._subclasses import DynamicOutputShapeException, FakeTensorMode

import detdata
import detheads
import issm
import pcbackbones
import pcserialize
from dest3d.config.job import job_from
from dest3d.config.presets import PRESETS
from dest3d.errors import UsageError
from dest3d.model.detector import Detector
from dest3d.training.batches import Batches
from dest3d.training.card import card_for
from dest3d.training.data import open_data
from dest3d.training.step import batch_loss, new_optimizer, take_step

on_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")

KINDS = ["dest_vdetr_sunrgbd", "vdetr", "dest_tiny", "dest_groupfree_s", "groupfree_s_sunrgbd"]
KINDS += ["3detr_sunrgbd", "3detr_m_concat", "3detr_m_replace", "dest_starter"]
"""Between them, these have every backbone, head and decoder."""
MATCHINGS = {"vdetr": 1, "3detr": 1, "groupfree": 0, "dense": 0}
"""Of a step, by its head."""


def build(settings, scenes=2):
    job = job_from(replace(settings, rooms=replace(settings.rooms, train=scenes, val=1)))
    data = open_data(job)
    torch.manual_seed(0)
    detector = Detector(card_for(job, data))
    return job, detector, Batches(data.train, job, detector.card, scenes, for_gpu=True)[0]


@contextmanager
def faked(network, batch, device):
    """Moves the network, and yields the batch."""

    def fake(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)

    with FakeTensorMode(allow_non_fake_inputs=True):
        for module in network.modules():
            for name, parameter in list(module.named_parameters(recurse=False)):
                setattr(module, name, torch.nn.Parameter(fake(parameter)))
            for name, buffer in list(module.named_buffers(recurse=False)):
                setattr(module, name, fake(buffer))
        tensors = ("clouds", "boxes", "labels", "owners")
        try:
            yield batch._replace(**{f: list(map(fake, getattr(batch, f))) for f in tensors})
        finally:
            pcserialize.codes._machine_on.cache_clear()


@contextmanager
def noting_waits():
    """Yields a list, which afterwards has each place where Python waited for the GPU."""
    waits = []
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield waits
    finally:
        torch.cuda.set_sync_debug_mode("default")
    waits += [f"{w.filename}:{w.lineno}" for w in caught if "synchronizing" in str(w.message)]


def settled(settings):
    """An untrained detector on the GPU. Fresh BatchNorm statistics would leave all points tied."""
    _, detector, batch = build(settings)
    with torch.no_grad():
        clouds = [cloud.cuda() for cloud in batch.clouds]
        for _ in range(30):
            detector.network.cuda()(clouds)
    return detector, clouds


@pytest.fixture
def matchings(monkeypatch):
    """Stands in for the one place that may wait, and counts its calls."""
    pytest.importorskip("triton")
    calls = []

    def match(costs, *_):
        calls.append(costs)
        return [cost.new_empty(cost.shape[:3], dtype=torch.int64) for cost in costs]

    for module in ("vdetr_loss", "detr"):
        monkeypatch.setattr(f"detheads.heads.{module}.hungarian_match", match)
    return calls


@pytest.mark.parametrize("preset", KINDS)
def test_fake_tensors_stay_on_their_device_and_only_matching_waits(toy, matchings, preset):
    job, detector, batch = build(toy(preset))
    network = detector.network
    with faked(network, batch, "cuda") as given:
        assert batch_loss(network, given, "float32").total.is_cuda
        assert len(matchings) == MATCHINGS[job.head.kind]
        with torch.no_grad():
            stage = network.proposals(network.eval()(given.clouds, given.voxel_counts))[-1]
        first = detheads.Proposals(*(part[0] for part in stage))
        assert detheads.survivors(first, given.clouds[0][:, :3], job.postprocess).is_cuda


@pytest.mark.parametrize("preset", ["dest_vdetr_sunrgbd", "vdetr", "3detr_m_concat"])
def test_a_fake_backward_pass_never_waits(toy, matchings, monkeypatch, preset):
    """On the meta device, since autograd wants a driver even for fake CUDA tensors."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none
    _, detector, batch = build(toy(preset))
    network, triton = (
        detector.network,
        [p.use_kernel("triton") for p in (issm, pcbackbones, detheads)],
    )
    with faked(network, batch, "meta") as given, triton[0], triton[1], triton[2]:
        output = network(given.clouds, given.voxel_counts)
        targets = detheads.Targets.pad(given.boxes, given.labels)
        network.loss(output, targets, given.owners).total.backward()
        assert {parameter.grad.device.type for parameter in network.parameters()} == {"meta"}


def test_fake_tensors_notice_a_wait_and_a_stray_tensor(toy):
    _, detector, batch = build(toy("vdetr"))
    with faked(detector.network, batch, "cuda") as given:
        with pytest.raises(DynamicOutputShapeException):
            pcbackbones.Voxels(given.labels[0]).coarser  # noqa: B018
        detector.network.head.query_table = torch.nn.Parameter(torch.empty(12, 16))
        with pytest.raises(RuntimeError, match="device"):
            detector.network(given.clouds, given.voxel_counts)


def test_a_graph_is_refused_where_it_cannot_be(toy):
    with pytest.raises(UsageError, match="on a GPU, with a fixed number"):
        build(toy("groupfree_s"))[1].use_cuda_graph()


@on_gpu
@pytest.mark.parametrize("precision", ["float32", "bf16"])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_full_size_step_on_cuda_is_finite_and_waits_once_at_most(preset, precision):
    job, detector, batch = build(replace(PRESETS[preset].settings, precision=precision))
    network, batch = detector.network.cuda(), move_data_to_device(batch, "cuda")
    step = network, batch, job, new_optimizer(network, job.optimizer), 1e-5
    take_step(*step)
    with noting_waits() as waits:
        norm, losses = take_step(*step)
    assert len(waits) <= MATCHINGS[job.head.kind], waits
    assert norm.isfinite() and losses["total"].isfinite()


@on_gpu
@pytest.mark.parametrize("preset", ["dest_vdetr", "dest_groupfree_s", "3detr_m"])
def test_a_prediction_on_cuda_waits_twice_at_most_and_compiles_once(preset, monkeypatch):
    detector, compiled = build(PRESETS[preset].settings)[1], []
    detector.network.cuda()
    rooms = [detdata.generate_room(n, detdata.RoomSettings(points=20_001 + n)) for n in range(16)]
    detector.predict_scene(rooms[0])
    monkeypatch.setattr(
        "triton.knobs.runtime.jit_cache_hook", lambda **k: compiled.append(k["repr"])
    )
    for room in rooms[1:]:
        with noting_waits() as waits:
            detector.predict_scene(room)
        assert len(waits) <= 2, waits
    assert not compiled


@on_gpu
@pytest.mark.parametrize("preset", ["dest_groupfree_s", "3detr_m", "dest_vdetr"])
@torch.no_grad()
def test_a_cuda_graph_gives_the_same_boxes(toy, preset):
    detector, clouds = settled(toy(preset))
    expected = list(map(detector._propose, clouds))
    detector.use_cuda_graph()
    torch.testing.assert_close(list(map(detector._propose, clouds)), expected, atol=1e-4, rtol=1e-4)
