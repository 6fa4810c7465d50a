"""Fixtures that the tests of all packages share."""

import json
import os
import shutil
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when a kernel is defined

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@cache
def quicken_interpreter():
    """Spare Triton's interpreter work that changes no result, and is most of its time."""
    from triton.runtime import interpreter

    # Without debug, it computes each integer operation's overflow and then ignores it.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=builder.options.debug)

    # It patches the whole language again at each call within a kernel. Once a module will do.
    launch, patch, patched = interpreter.GridExecutor.__call__, interpreter._patch_lang, set()

    def launch_afresh(*arguments, **options):
        patched.clear()
        return launch(*arguments, **options)

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch(function)

    interpreter.GridExecutor.__call__, interpreter._patch_lang = launch_afresh, patch_once


class Kernel(NamedTuple):
    name: str
    device: str


@pytest.fixture(params=["reference", "numba", "triton"])
def kernel(request):
    """Each implementation of an operator. Without a GPU, Triton's runs in its interpreter."""
    if request.param == "triton":
        pytest.importorskip("triton")
        quicken_interpreter()
    on_gpu = request.param == "triton" and torch.cuda.is_available()
    return Kernel(request.param, "cuda" if on_gpu else "cpu")


@pytest.fixture(scope="session")
def samples():
    """The folder of real scans. They are other people's data, so they are not in the project."""
    if "DEST3D_SAMPLES" not in os.environ:
        pytest.skip("DEST3D_SAMPLES is not set")
    return Path(os.environ["DEST3D_SAMPLES"]).resolve()


@pytest.fixture
def golden(request):
    """Loads a golden case from beside the test, as tensors."""

    def load(name, device="cpu"):
        with np.load(request.path.parent / "golden" / f"{name}.npz") as case:
            numbers = {k: v for k, v in case.items() if v.dtype.kind != "U"}
        return {k: torch.from_numpy(v).to(device) for k, v in numbers.items()}

    return load


@pytest.fixture
def golden_weights(request):
    """Makes the weights that a golden case was run with. Each follows from its name and shape."""

    def weight(key, shape):
        if key.endswith("num_batches_tracked"):
            return torch.zeros(shape, dtype=torch.int64)
        noise = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1.0, 1.0, shape)
        if len(shape) > 1:
            noise *= np.sqrt(3.0 / np.prod(shape[1:]))
        elif key.endswith(("weight", "running_var")):
            noise = 1.0 + 0.2 * noise
        else:
            noise *= 0.1
        return torch.tensor(noise, dtype=torch.float32)

    def load(name):
        shapes = json.loads((request.path.parent / "golden" / f"{name}.keys.json").read_text())
        return {key: weight(key, shape) for key, shape in shapes.items()}

    return load


@pytest.fixture(scope="session")
def assert_near():
    """Asserts that the norm of the error is a small share of the norm of what was expected."""

    def check(actual, expected, tolerance, name=""):
        assert actual.shape == expected.shape, name
        actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
        error, norm = (actual - expected).norm(), expected.norm()
        assert error <= tolerance * norm, f"{name}: relative error {error / norm:.2e}"

    return check


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium or google-chrome on the PATH")
    flags = [
        "--use-angle=swiftshader",
        "--disable-gpu-compositing",  # on an emulated GPU it costs more than all the drawing
        "--enable-unsafe-swiftshader",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


class Tab:
    """A page with a 3D view, used as a person would."""

    def __init__(self, page, pictures):
        self.page, self.pictures, self.requests, self.errors = page, pictures, [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error))

    def open(self, address):
        self.page.goto(address)
        self.settle()

    def settle(self):
        self.page.evaluate("() => new Promise(requestAnimationFrame)")
        self.page.wait_for_function(
            """() => {
              const stage = document.querySelector(".stage")?.stage;
              return stage?.cloud.count && !stage.isDrawing;
            }"""
        )

    def stage(self, expression):
        self.settle()
        return self.page.locator(".stage").first.evaluate(f"({{ stage }}) => {expression}")

    def pixel(self, point):
        """Where a point of the room is in the window."""
        x, y = self.stage(f"stage.camera.project({[float(part) for part in point]})")
        frame = self.page.locator(".stage").first.bounding_box()
        return frame["x"] + x, frame["y"] + y

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up()

    def picture(self, name):
        """Saved in pytest's folder, to look at. Returns (height, width, 3) of the 3D view."""
        from PIL import Image

        self.settle()
        frame = self.page.locator(".stage").first.bounding_box()
        self.page.screenshot(path=self.pictures / f"{name}.png")
        corners = frame["x"], frame["y"], frame["x"] + frame["width"], frame["y"] + frame["height"]
        return np.array(Image.open(self.pictures / f"{name}.png").convert("RGB").crop(corners), int)


@pytest.fixture
def tab(browser, tmp_path):
    context = browser.new_context(viewport={"width": 1100, "height": 640})
    context.set_default_timeout(30_000)
    tab = Tab(context.new_page(), tmp_path)
    yield tab
    context.close()
    assert tab.errors == []
