import json
import socket
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from http.client import HTTPException
from urllib.parse import urlsplit

import numpy as np
import pytest

import detdata
from detdata.review import Draft
from detdata.review.fitting import fit_box

CRATE = np.array([1.0, 1.0, 0.4, 1.0, 0.6, 0.8, 0.0])
FAR = np.array([500_000_000.0, 100_000.0, -4_000_000_000.0])
SURVEY = detdata.Placement("y", "mm", shift=-detdata.Placement("y", "mm").move(FAR))
"""Takes a file in millimetres, with y up and far from the origin, to the room below."""


def room(box=CRATE):
    """A floor of 5 by 4 m, with a crate on it."""
    rng = np.random.default_rng(0)
    floor = rng.uniform([-1, -1, 0], [4, 3, 0], (6000, 3))
    faces = rng.uniform(-0.5, 0.5, (1500, 3))
    faces[np.arange(1500), rng.integers(0, 3, 1500)] = rng.choice([-0.5, 0.5], 1500)
    turn = detdata.Placement(yaw=box[6], shift=box[:3])
    return np.vstack([floor, turn.move(faces * box[3:6])])


def ask(address, method="GET", body=None, **headers):
    content = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"} | headers
    request = urllib.request.Request(address, content, headers, method=method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def edit(review, scan, change, done=False):
    sheet = review.open(scan)
    return review.save(scan, Draft(change(sheet.draft.items), done), sheet.version)


def renamed(items):
    return [items[0].model_copy(update={"name": "chest"}), *items[1:]]


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "rooms"
    folder.mkdir()
    np.save(folder / "a.npy", room())
    detdata.write_labels(folder / "a.json", detdata.Labels(CRATE[None], ("crate",)))
    return folder


def guess(scan):
    score = {"b": 0.9, "c": 0.4}[scan.stem]
    return detdata.Labels(CRATE[None], ("crate",), np.array([score]))


def test_every_edit_in_a_browser_is_saved_in_the_scans_own_frame(tab, tmp_path):
    np.save(tmp_path / "a.npy", SURVEY.move_back(room()))
    loose = CRATE + np.array([0.1, 0, 0.1, 0.6, 0.4, 0.2, 0])
    centre, size = np.split(SURVEY.restore(loose[None])[0, :6], 2)
    record = {"Label": "crate", "centre": [*centre], "size": [*size], "tag": 2**63 + 1}
    file = tmp_path / "a.json"
    file.write_text(json.dumps({"units": "mm", "up": "y", "site": "Åby", "boxes": [record]}))
    page = tab.page

    def saved():
        page.wait_for_selector("text=All changes saved")
        return SURVEY.boxes(detdata.read_labels(file).boxes)

    def handle(kind, index=0):
        point = tab.stage(f"stage.handles.filter((h) => h.kind === '{kind}')[{index}].point")
        return np.array(point)

    with detdata.serve(detdata.Review(tmp_path)) as address:
        tab.open(address)
        page.mouse.click(*tab.pixel(tab.stage("stage.items[0].box")[:3]))
        with page.expect_request(lambda request: request.method == "PUT"):
            page.keyboard.press("f")
        assert saved()[0] == pytest.approx(CRATE, abs=0.02)
        tab.picture("editor")

        page.keyboard.press("t")
        expected, middle = saved()[0], np.array(tab.stage("stage.items[0].box")[:3])
        tab.drag(tab.pixel(middle), tab.pixel(middle + np.array([0.5, -0.3, 0])))
        expected[:2] += 0.5, -0.3
        assert saved()[0] == pytest.approx(expected, abs=0.02)
        tab.drag(tab.pixel(handle("resize")), tab.pixel(handle("resize") + np.array([0.4, 0, 0])))
        expected[[0, 3]] += 0.2, 0.4
        assert saved()[0] == pytest.approx(expected, abs=0.02)
        middle = np.array(tab.stage("stage.items[0].box")[:3])
        tab.drag(tab.pixel(handle("turn")), tab.pixel(middle + np.array([1, 1, 0])))
        expected[6] = np.pi / 4
        assert saved()[0] == pytest.approx(expected, abs=0.02)

        expected = saved()[0] + [0.1, 0, 0.01, 0, 0, 0, np.radians(-1)]
        for key in "Shift+ArrowRight", "w", "e", "l":
            page.keyboard.press(key)
        page.keyboard.type("<b>dais</b>\n")
        page.get_by_label("height").fill("0.75")
        page.keyboard.press("Enter")
        expected[5] = 0.75
        assert saved()[0] == pytest.approx(expected, abs=1e-5)

        page.get_by_role("button", name="Duplicate").click()
        assert len(saved()) == 2
        for key in "k", "Delete":
            page.keyboard.press(key)
        assert len(saved()) == 1 and "tag" not in file.read_text("utf-8")
        for key in "Control+z", "Control+z", "a":
            page.keyboard.press(key)
        offset = middle - expected[:3] + [0.1, 0, 0]
        tab.drag(
            tab.pixel(offset + np.array([0.4, 0.6, 0])), tab.pixel(offset + np.array([1.6, 1.4, 0]))
        )
        page.wait_for_selector("input[type=text]:focus")
        page.keyboard.type("chest\n")
        assert saved()[1] == pytest.approx([1, 1, 0.4, 1.2, 0.8, 0.8, 0], abs=0.03)
        assert page.locator(".boxes .name").all_inner_texts() == ["<b>dais</b>", "chest"]

    document = json.loads(file.read_bytes())
    assert (document["site"], document["boxes"][0]["tag"]) == ("Åby", 2**63 + 1)
    assert sorted(document["boxes"][0]) == ["center", "label", "size", "tag", "yaw"]
    assert all(url.startswith((address, "data:")) for url in tab.requests)
    page.get_by_role("button", name="Delete").click()
    assert "review has stopped" in page.inner_text(".message.error")


def test_accepting_goes_on_to_the_least_certain_scan(tab, folder):
    for name in "bc":
        np.save(folder / f"{name}.npy", room())
    review = detdata.Review(folder, detdata.FileSettings(up="z", units="m"), guess)
    review.predict_all(threading.Event())
    with detdata.serve(review) as address:
        tab.open(address)
        for name in "c", "b", "a":
            tab.page.wait_for_selector(f".scans [aria-current=true]:has-text('{name}.npy')")
            assert (folder / f"{name}.json").exists() == (name == "a")
            tab.settle()
            tab.page.keyboard.press("Enter")
        tab.page.wait_for_selector("text=3 of 3 scans done")
    labels = detdata.read_labels(folder / "c.json")
    assert labels.scores is None and labels.boxes == pytest.approx(CRATE[None], abs=1e-5)
    assert detdata.Review(folder).least_certain_first() == []
    data = detdata.open_dataset(folder)
    assert len(data.train) + len(data.val) == 3


def test_undoing_all_leaves_a_prediction_as_it_was(folder):
    np.save(folder / "b.npy", room())
    detdata.write_labels(folder / "a.json", guess(folder / "c.npy"))
    before = (folder / "a.json").read_bytes()
    review = detdata.Review(folder, detdata.FileSettings(up="z", units="m"), guess)
    for scan in review.scans:
        first = review.open(scan).draft
        version = edit(review, scan, renamed)
        assert review.progress[scan].state == "edited"
        review.save(scan, first, version)
        assert review.progress[scan].state == "predicted"
    assert (folder / "a.json").read_bytes() == before and not (folder / "b.json").exists()


def test_a_file_that_changed_meanwhile_is_not_replaced(folder):
    review, scan = detdata.Review(folder), folder / "a.npy"
    sheet = review.open(scan)
    detdata.write_labels(folder / "a.json", detdata.Labels(CRATE[None], ("by hand",)))
    with pytest.raises(detdata.DataError, match="changed in another tab or program"):
        review.save(scan, Draft([], False), sheet.version)
    assert review.open(scan).draft.items[0].name == "by hand"


def test_another_tools_file_is_never_replaced(folder):
    parts = {"position": CRATE[:3], "scale": CRATE[3:6], "rotation": [0, 0, 0]}
    psr = {key: dict(zip("xyz", part, strict=True)) for key, part in parts.items()}
    theirs = json.dumps([{"obj_type": "crate", "psr": psr}])
    (folder / "a.json").write_text(theirs)
    review, scan = detdata.Review(folder), folder / "a.npy"
    with pytest.raises(detdata.DataError, match=r"never replaced. Rename it to a\.npy\.json"):
        edit(review, scan, renamed)
    (folder / "a.json").rename(folder / "a.npy.json")
    edit(review, scan, renamed)
    assert (folder / "a.npy.json").read_text() == theirs
    assert detdata.open_dataset(folder).classes == ("chest",)


def test_a_bad_file_stops_only_its_own_scan(folder):
    (folder / "b.ply").write_text("ply")
    np.save(folder / "c.npy", room())
    (folder / "c.json").write_text('{"boxes": [')
    with detdata.serve(detdata.Review(folder)) as address:
        for number, name in (1, "b.ply"), (2, "c.json"):
            status, message = ask(f"{address}scans/{number}")
            assert status == 422 and name in message
        assert ask(f"{address}scans")[1]["queue"] == [0]
        scan = ask(f"{address}scans/0")[1]
        scan["items"][0]["box"][3] = 0
        assert ask(f"{address}scans/0", "PUT", scan)[0] == 422
    assert (folder / "c.json").read_text() == '{"boxes": ['


def test_only_its_own_page_is_answered(folder):
    before = (folder / "a.json").read_bytes()
    with detdata.serve(detdata.Review(folder)) as address:
        parts = urlsplit(address)
        assert parts.hostname == "127.0.0.1"
        empty = ask(f"{address}scans/0")[1] | {"items": []}
        for method, body in ("GET", None), ("PUT", empty):
            assert ask(f"http://{parts.netloc}/scans/0", method, body)[0] == 404
            assert ask(f"{address}scans/0", method, body, Origin="http://other.test")[0] == 403
            assert ask(f"{address}scans/0", method, body, Host="other.test")[0] == 400
    assert (folder / "a.json").read_bytes() == before


def test_a_taken_port_is_named(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with (
            pytest.raises(detdata.DataError, match=f"Port {port} is taken"),
            detdata.serve(detdata.Review(folder), port),
        ):
            pass


def test_a_kill_loses_no_saved_edit(folder):
    script = "import detdata, sys\nwith detdata.serve(detdata.Review(sys.argv[1])) as address:\n"
    script += "    print(address, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, folder], **pipes) as server:
        address = server.stdout.readline().strip()
        scan, saved = ask(f"{address}scans/0")[1], 0
        killer = threading.Timer(0.1, server.kill)
        with pytest.raises((OSError, HTTPException, json.JSONDecodeError)):
            while True:
                scan["items"][0]["name"] = str(saved + 1)
                scan |= ask(f"{address}scans/0", "PUT", scan)[1]
                saved += 1
                if saved == 1:
                    killer.start()
    assert detdata.read_labels(folder / "a.json").names in [(str(saved),), (str(saved + 1),)]
    assert list(folder.glob("*.json")) == [folder / "a.json"]
    detdata.Review(folder)
    assert {path.name for path in folder.iterdir()} == {"a.json", "a.npy"}


def test_fitting_finds_the_turn_and_leaves_the_floor_out():
    turned = np.append(CRATE[:6], 0.4)
    loose = np.array([1, 1, 0.5, 2, 2, 1.2, 0])
    assert fit_box(room(turned), loose, [0], turn=True) == pytest.approx(turned, abs=0.02)
    assert fit_box(room(turned), loose, [0], turn=False)[6] == 0
    assert fit_box(room(), np.array([3, 2, 0.4, 1, 1, 1, 0]), [0], turn=False) is None
