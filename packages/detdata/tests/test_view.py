import itertools

import numpy as np
import pytest

import detdata
from detdata.colours import class_colour
from detdata.files import require_replaceable
from detdata.overlap import class_iou, match_boxes
from detdata.rooms import CLASSES
from detdata.view.cloud import under_ceiling

NASTY = "</script><img src=x onerror=\"document.title='run'\"><b>&amp;"
TRUTH = detdata.Labels(
    np.array([[1, 1, 0.5, 1, 1, 1, 0], [3, 1, 0.4, 0.6, 0.6, 0.8, 0], [1, 3, 0.4, 1, 1, 0.8, 0]]),
    ("table", "chair", "bed"),
)
FOUND = detdata.Labels(
    np.vstack([TRUTH.boxes[:2], [3, 3, 0.5, 0.5, 0.7, 1, 0]]),
    ("table", "Chair", NASTY),
    np.array([0.9, 0.2, 0.5]),
)


def covered_room():
    """A green floor under a red ceiling."""
    plan = np.random.default_rng(0).uniform(0, 4, (4000, 2))
    xyz = np.vstack([np.column_stack([plan, np.full(4000, z)]) for z in (0, 2.6)])
    return xyz, np.repeat(np.array([[0, 1, 0], [1, 0, 0]], np.float32), 4000, 0)


def share(picture, colour):
    return (np.abs(picture - colour).max(2) < 10).mean()


@pytest.fixture
def show(tab, tmp_path):
    def show(body):
        (tmp_path / "view.html").write_text(detdata.page(NASTY, body), "utf-8")
        tab.open((tmp_path / "view.html").as_uri())
        return tab.page

    return show


def test_the_viewer_marks_mistakes_and_keeps_its_camera(tab, show):
    page = show(detdata.scan_view(*covered_room(), FOUND, TRUTH, 0.3))
    picture = tab.picture("viewer")
    assert share(picture, [0, 255, 0]) > 0.05 and share(picture, [255, 0, 0]) == 0
    assert page.inner_text(".counts") == "1 found, 2 missed, 1 false at IoU 0.25"

    page.mouse.move(*tab.pixel([1, 1, 0.5]))
    tab.settle()
    assert page.inner_text(".tip") == "table\nscore 0.90, found\n1.00 × 1.00 × 1.00 m"  # noqa: RUF001
    page.mouse.click(*tab.pixel([3, 3, 0.5]))
    assert page.inner_text(".list [aria-current=true] .name") == NASTY

    tab.drag((60, 300), (120, 320))
    camera = tab.stage("stage.camera")
    page.get_by_label("Score ≥").fill("0.1")
    assert page.inner_text(".counts") == "2 found, 1 missed, 1 false at IoU 0.25"
    page.get_by_label("table").uncheck()
    page.get_by_label("only mistakes").check()
    assert page.locator(".list .name").all_inner_texts() == [NASTY, "bed"]
    assert tab.stage("stage.camera") == camera

    page.get_by_role("button", name="Top").click()
    page.get_by_label("Cut above").press("End")
    assert tab.stage("stage.camera.elevation") == pytest.approx(np.pi / 2)
    assert share(tab.picture("ceiling"), [255, 0, 0]) > 0.05
    assert page.title() == NASTY and page.locator("img").count() == 0
    assert [url for url in tab.requests if not url.startswith(("file:", "data:"))] == []


def test_a_crowded_report_scrolls_and_fits_a_narrow_dark_window(tab, show):
    boxes = np.tile(TRUTH.boxes[1], (60, 1))
    boxes[:, :2] = np.random.default_rng(0).uniform(0, 4, (60, 2))
    view = detdata.scan_view(*covered_room(), detdata.Labels(boxes, ("chair",) * 60))
    chart = detdata.line_chart("step", "loss", {NASTY: detdata.Line([0, 1], [1, 0])})
    tab.page.set_viewport_size({"width": 400, "height": 700})
    tab.page.emulate_media(color_scheme="dark")
    page = show(view + chart)
    page.wait_for_selector(".legendtext")
    assert page.text_content(".legendtext") == NASTY
    assert np.median(tab.picture("narrow")) < 60
    assert page.evaluate("document.documentElement.scrollWidth") <= 400

    tags = tab.stage("stage.tags.map(({ x, y, width }) => [x, y, width])")
    assert len(tags) > 10
    for (x, y, width), (other_x, other_y, other_width) in itertools.combinations(tags, 2):
        assert x + width <= other_x or other_x + other_width <= x or abs(y - other_y) >= 17

    scale = tab.stage("stage.camera.scale")
    page.mouse.move(200, 300)
    page.mouse.wheel(0, 100)
    page.wait_for_function("scrollY > 0")
    assert tab.stage("stage.camera.scale") == scale


def test_a_page_is_small_and_sealed(tmp_path):
    room = detdata.generate_room(0, detdata.RoomSettings(points=20_000))
    text = detdata.page("A room", detdata.scan_view(room.xyz, room.rgb))
    assert len(text) < 400_000
    (tmp_path / "a.html").write_text(text, "utf-8")
    require_replaceable(tmp_path / "a.html", overwrite=False)


def test_each_class_has_a_colour_of_its_own():
    known = np.array([class_colour(name) for name in CLASSES])
    others = np.array([class_colour(f"part {number}") for number in range(200)])
    assert len({*map(tuple, known), *map(tuple, others)}) == len(known) + len(others)
    assert np.linalg.norm(others[:, None] - known, axis=2).min() > 50
    assert class_colour("Fire  Door") == class_colour("fire door")


def test_only_a_ceiling_is_cut_away():
    xyz, _ = covered_room()
    assert 2 < under_ceiling(xyz, 0) < 2.6
    room = detdata.generate_room(0, detdata.RoomSettings(points=20_000))
    assert under_ceiling(room.xyz[room.xyz[:, 2] < 2.2], 0) is None


def test_overlaps_of_turned_boxes_and_duplicates():
    squares = np.array([[0, 0, 0, 1, 1, 1, yaw] for yaw in (0.3, 0.3 + np.pi / 4, 0.3)])
    truth = detdata.Labels(squares[:1], ("a",))
    found = detdata.Labels(squares, ("a", "a", "b"), np.array([0.5, 0.6, 0.9]))
    assert class_iou(found, truth)[:, 0] == pytest.approx([1, 0.5**0.5, 0])
    assert match_boxes(found, truth).tolist() == [-1, 0, -1]
