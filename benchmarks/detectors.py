"""What users wait for: a prediction and a training step."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from lightning.fabric.utilities import move_data_to_device

import detdata
from benchmarks.floors import floor_of
from benchmarks.measure import Row, compare
from dest3d.config.hardware import products_in
from dest3d.config.job import job_from
from dest3d.config.presets import PRESETS
from dest3d.evaluation.scoring import score_entries
from dest3d.model.detector import Detector
from dest3d.training.batches import Batches
from dest3d.training.card import card_for
from dest3d.training.data import open_data
from dest3d.training.schedule import learning_rate
from dest3d.training.step import batch_loss, new_optimizer, take_step

HEADLINE = "dest_vdetr", "dest_groupfree_s", "3detr_m"


class Subject:
    """An untrained preset with generated rooms of 50,000 points."""

    def __init__(self, preset: str, device: str, scenes: int = 1, **changes) -> None:
        settings = replace(PRESETS[preset].settings, **changes)
        rooms = replace(settings.rooms, train=scenes, val=1, points=50_000)
        rooms = replace(rooms, rotated=rooms.rotated or bool(settings.rotated))
        self.job, self.device = job_from(replace(settings, rooms=rooms), preset=preset), device
        self.data = open_data(self.job)
        torch.manual_seed(0)
        self.detector = Detector(card_for(self.job, self.data))
        self.detector.precision = settings.precision
        self.network = self.detector.network.to(device)
        self.optimizer = new_optimizer(self.network, self.job.optimizer)
        self.batches = Batches(
            self.data.train, self.job, self.detector.card, scenes, for_gpu=device == "cuda"
        )
        self.batch, room = self.batch_at(0), self.data.train[0].load()
        self.predict = partial(self.detector.predict, detdata.Scan(room.xyz, room.rgb))
        self.find_boxes = partial(self.detector.predict_scene, room)
        """From points in the model's frame to boxes: `predict`, without placing the scan."""

    def batch_at(self, step: int):
        return move_data_to_device(self.batches[step], self.device)

    def step(self, rate: float = 1e-6) -> None:
        take_step(self.network, self.batch, self.job, self.optimizer, rate)


def detectors(device: str) -> Iterator[Row]:
    yield from _on_gpu(device) if device == "cuda" else _on_cpu()


def _on_cpu() -> Iterator[Row]:
    for preset in (*HEADLINE, "votenet", "mlcvnet"):
        upright, floor = Subject(preset, "cpu"), "its multiply-adds"
        predict = upright.find_boxes
        yield compare(f"predict, {preset}", predict, floor, floor_of(predict), 2)
        one_pass = floor_of(partial(batch_loss, upright.network, upright.batch, "float32"))
        yield compare(f"training step, {preset}", upright.step, floor, 3 * one_pass, 2.5)

        # The same scene, so that only the boxes' turning differs.
        turned = Subject(preset, "cpu", rotated=True)
        turned.batch = upright.batch._replace(
            boxes=[b + b.new_tensor([0] * 6 + [0.6]) for b in upright.batch.boxes]
        )
        yield compare(f"rotated step, {preset}", turned.step, "upright", upright.step, 1.15)

    for name, preset, precision, targets in [
        ("vdetr", "vdetr", "float32", (1.25, 1.25)),
        ("dest_vdetr in bf16", "dest_vdetr", "bf16", (1 / 1.6, 1 / 1.8)),
    ]:
        own, dest = Subject(preset, "cpu", precision=precision), Subject("dest_vdetr", "cpu")
        yield compare(f"predict, {name}", own.find_boxes, "dest_vdetr", dest.find_boxes, targets[0])
        yield compare(f"training step, {name}", own.step, "dest_vdetr", dest.step, targets[1])


def _on_gpu(device: str) -> Iterator[Row]:
    for preset, limit in {"dest_groupfree_s": 8, "dest_vdetr": 40}.items():
        dest, baseline = (Subject(name, device) for name in (preset, preset.removeprefix("dest_")))
        yield compare(f"points to boxes, {preset}, no CUDA graph", dest.find_boxes)
        for precision in ("float32", "tf32"):
            name = f"points to boxes, {preset}, {precision}"
            with products_in(precision):
                for subject in (dest, baseline):
                    subject.detector.use_cuda_graph()
                yield compare(name, dest.find_boxes, "a limit", limit, 1)
                yield compare(name, dest.find_boxes, "its transformer", baseline.find_boxes, 1.25)
        yield compare(
            f"the same with placing the scan, {preset}", products_in("tf32")(dest.predict)
        )
    subject = Subject("dest_vdetr", device, 8)
    for precision in ("float32", "tf32", "bf16"):
        subject.job = replace(subject.job, precision=precision)
        name = f"training step of 8 scenes, dest_vdetr, {precision}"
        yield compare(name, subject.step, "25 scenes a second", 8 * 40, 1)


def presets(device: str) -> Iterator[Row]:
    for preset in PRESETS:
        subject = Subject(preset, device)
        yield compare(f"predict, {preset}", subject.find_boxes)
        yield compare(f"training step, {preset}", subject.step)


def memorise(device: str, preset: str = "dest_vdetr", steps: int = 500) -> Iterator[Row]:
    """Whether the full-size model learns eight rooms by heart. It is meant for a GPU."""
    for precision in ("float32", "bf16"):
        augment = detdata.AugmentSettings(enabled=False)
        subject = Subject(preset, device, 8, precision=precision, augment=augment)
        draws = [subject.batch_at(step) for step in range(4)]
        for step in range(steps):
            subject.batch = draws[step % len(draws)]
            subject.step(learning_rate(subject.job.optimizer, step / steps))
        missed = 1 - score_entries(subject.detector, subject.data.train).mAP25
        name = f"1 - mAP@0.25 on 8 memorised rooms, {preset}, {precision}"
        yield Row(name, missed, None, "a limit", 0.1, 1, "")
