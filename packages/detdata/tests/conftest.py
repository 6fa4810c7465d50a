import shutil

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs Chromium")
    flags = [
        "--use-angle=swiftshader",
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
