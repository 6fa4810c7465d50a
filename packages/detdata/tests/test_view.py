import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import detdata

NASTY = "</script><img src=x onerror=\"document.title='run'\"><b>&amp;"

# Uses the controls as a person would, and notes how many boxes show after each step.
DRIVER = """<script>
const seen = [];
const all = (selector) => [...document.querySelectorAll(selector)];
const note = () => seen.push(all(".status")[0].textContent.split(" ")[0]);
const toggle = (text) => all("label").find((label) => label.textContent === text).click();
const slider = document.querySelector("input[type=range]");
note();
slider.value = 0.1; slider.dispatchEvent(new Event("input")); note();
toggle("chair"); note();
toggle("truth (dashed)"); note();
setTimeout(() => {
  const isText = all(".annotation-text").some((tag) => tag.textContent.includes("<b>&amp;"));
  const requests = performance.getEntriesByType("resource").filter((r) => /^http/.test(r.name));
  const counts = [document.images.length, requests.length];
  document.body.dataset.result = [seen.join(""), isText, all("canvas").length > 0, counts];
}, 1000);
</script>"""


def test_the_view_works_offline_and_names_stay_text(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("needs Chromium")
    room = detdata.generate_room(0, detdata.RoomSettings(points=1000))
    found = detdata.Labels(room.boxes[:3], ("chair", "chair", NASTY), np.array([0.9, 0.2, 0.5]))
    view = detdata.scan_view(
        room.xyz, room.rgb, found, detdata.Labels(room.boxes[:1], ("bed",)), 0.3
    )
    (tmp_path / "view.html").write_text(detdata.page(NASTY, view) + DRIVER, "utf-8")

    flags = (
        "headless disable-quic no-first-run disable-background-networking disable-component-update"
    )
    flags += (
        " disable-sync use-angle=swiftshader enable-unsafe-swiftshader "
        "virtual-time-budget=5000 dump-dom"
    )
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    dom = subprocess.run(
        [*command, (tmp_path / "view.html").as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    assert re.search('data-result="([^"]*)"', dom)[1] == "3421,true,true,0,0"
    assert "<title>&lt;/script&gt;" in dom
