from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import detdata
from detdata import AugmentSettings, Labels, RoomSettings, Scan, augment, generate_room
from detdata.geometry import hulls, inside, lengthwise, turn_matrix
from detdata.orientation import scale_doubt, wall_yaw
from detdata.tiling import random_window, tiles
from detdata.uprightness import up_doubt

SMALL = RoomSettings(points=8000)
ROOMS = [generate_room(index, SMALL) for index in range(20)]
TURNED = generate_room(3, replace(SMALL, rotated=True))


def assert_boxes_hold_their_points(scene, noise=0.08):
    for index, box in enumerate(scene.boxes):
        assert inside(scene.xyz[scene.owners == index], box, noise).all()


def test_rooms_follow_their_seed():
    np.testing.assert_array_equal(generate_room(0, SMALL).xyz, ROOMS[0].xyz)
    assert generate_room(0, replace(SMALL, seed=1)).names != ROOMS[0].names
    few, many = (detdata.generated_rooms(replace(SMALL, train=n, val=1)) for n in (1, 5))
    np.testing.assert_array_equal(few.val[0].boxes, many.val[0].boxes)


@pytest.mark.parametrize("view", ["room", "camera"])
@pytest.mark.parametrize("rotated", [False, True])
def test_labels_fit_the_points(view, rotated):
    for index in range(5):
        room = generate_room(index, replace(SMALL, view=view, rotated=rotated))
        assert_boxes_hold_their_points(room)
        assert set(room.owners) == set(range(-1, len(room.boxes)))
        assert room.boxes[:, 6].any() == rotated
        assert (room.xyz[:, 2].min() < -1) == (view == "camera")


def test_rooms_are_varied_and_crowded():
    assert len(Counter(name for room in ROOMS for name in room.names)) >= 12
    tucked = 0
    for room in ROOMS:
        chairs, tables = (
            room.boxes[np.isin(room.names, names)] for names in (["chair"], ["table", "desk"])
        )
        tucked += (np.abs(chairs[:, None, :2] - tables[:, :2]) < tables[:, 3:5] / 2).all(-1).sum()
    assert tucked >= 5


def test_furniture_hides_the_floor_under_it():
    for room in ROOMS:
        for box in room.boxes[np.isin(room.names, ["cabinet", "bed"])]:
            assert not inside(room.xyz, box * [1, 1, 0, 0.5, 0.5, 0.1, 1]).any()


@given(st.integers(0, 999), st.booleans())
def test_augmentation_keeps_points_in_their_boxes(seed, rotated):
    settings, before = AugmentSettings(crop_points=2000, turn=180), TURNED.xyz.copy()
    scene = augment(TURNED, settings, 3000, rotated, np.random.default_rng(seed))
    assert scene.xyz.shape == (3000, 3) and scene.xyz.dtype == scene.boxes.dtype == np.float32
    assert len(scene.boxes) == len(scene.names) > 0
    assert scene.boxes[:, 6].any() == rotated
    assert_boxes_hold_their_points(scene)
    np.testing.assert_array_equal(TURNED.xyz, before)


def test_a_crop_cuts_and_a_draw_repeats_points_only_if_it_must():
    rng, only_crop = (
        np.random.default_rng(0),
        AugmentSettings(crop_points=2000, flips=(), turn=0, shift=0, scale=(1, 1)),
    )
    assert 2000 <= len(np.unique(augment(ROOMS[0], only_crop, 8000, False, rng).xyz, axis=0)) < 7000
    for count in (5000, 9000):
        assert len(np.unique(detdata.sample_points(ROOMS[0], count, rng).xyz, axis=0)) == min(
            count, len(ROOMS[0].xyz)
        )


def test_lengthwise_boxes_are_the_same_boxes():
    boxes = lengthwise(TURNED.boxes)
    assert (boxes[:, 3] >= boxes[:, 4]).all() and np.abs(boxes[:, 6]).max() <= np.pi / 2
    np.testing.assert_allclose(hulls(boxes), hulls(TURNED.boxes), atol=1e-5)
    assert_boxes_hold_their_points(replace(TURNED, boxes=boxes))


def test_the_points_show_scale_up_and_walls():
    for room in ROOMS:
        assert (scale_doubt(room.xyz), up_doubt(room.xyz), wall_yaw(room.xyz)) == (None, None, 0)
        assert "perhaps mm" in scale_doubt(room.xyz * 1000)
        assert "--up=y" in up_doubt(detdata.Placement("y").move_back(room.xyz))
        assert np.degrees(wall_yaw(room.xyz @ turn_matrix(np.radians(30)).T)) == pytest.approx(
            -30, abs=0.5
        )


def test_every_object_of_a_floor_is_whole_in_the_one_tile_that_answers_for_it():
    shifts = [np.array([7.5 * (i % 5), 7.5 * (i // 5), 0], np.float32) for i in range(20)]
    xyz = np.concatenate([room.xyz + shift for room, shift in zip(ROOMS, shifts, strict=True)])
    boxes = np.concatenate(
        [r.boxes + np.pad(s, (0, 4)) for r, s in zip(ROOMS, shifts, strict=True)]
    )
    floor, answered = detdata.Scene("floor", xyz, None, boxes, ("thing",) * len(boxes)), []
    for tile in tiles(floor, 7.0, 1.5):
        assert np.ptp(tile.scene.xyz[:, :2], axis=0).max() <= 7.001
        for index in np.flatnonzero(
            ((boxes[:, :2] >= tile.core[0]) & (boxes[:, :2] < tile.core[1])).all(1)
        ):
            assert (
                inside(tile.scene.xyz, tile.scene.boxes[index], 0.2).sum()
                == inside(xyz, boxes[index], 0.2).sum()
            )
            answered.append(index)
    assert sorted(answered) == list(range(len(boxes)))

    window = random_window(floor, 7.0, np.random.default_rng(0))
    assert np.abs(window.xyz[:, :2]).max() < 4 and 0 < len(window.boxes) < 50


def test_check_names_what_is_wrong(tmp_path):
    def save(name, room, xyz=None, boxes=None, names=None):
        detdata.write_ply(
            tmp_path / f"{name}.ply", Scan(room.xyz if xyz is None else xyz, room.rgb)
        )
        detdata.write_labels(
            tmp_path / f"{name}.json",
            Labels(room.boxes if boxes is None else boxes, names or room.names),
        )

    plank = (
        np.random.default_rng(0).uniform(-0.5, 0.5, (800, 3))
        * [2, 0.4, 1]
        @ turn_matrix(np.pi / 6).T
    )
    planked = replace(
        ROOMS[0], xyz=np.concatenate([ROOMS[0].xyz[800:], plank + np.array([0, 0, 0.5])])
    )
    y_up, turned = detdata.Placement("y"), generate_room(4, replace(SMALL, rotated=True))
    save("train/fine", TURNED)
    save(
        "train/sign",
        planked,
        boxes=np.array([[0, 0, 0.5, 2, 0.4, 1, -np.pi / 6]]),
        names=("chair",),
    )
    save("train/degrees", turned, boxes=turned.boxes * [*[1] * 6, 180 / np.pi])
    save("train/empty", ROOMS[1], boxes=np.array([[50, 0, 0, 1, 1, 1, 0.0]]), names=("chair",))
    save("train/mm", ROOMS[2], ROOMS[2].xyz * 1000, ROOMS[2].boxes * 1000)
    save("train/lying", ROOMS[3], y_up.move_back(ROOMS[3].xyz), y_up.restore(ROOMS[3].boxes))
    save(
        "val/twin",
        TURNED,
        TURNED.xyz[::-1].astype(float) + 9,
        TURNED.boxes + np.pad([9] * 3, (0, 4)),
    )
    save(
        "val/novel",
        ROOMS[5],
        boxes=np.array([[*ROOMS[5].xyz[0], 0.08, 0.08, 0.08, 0]]),
        names=("cup",),
    )
    save("val/cut", ROOMS[6])
    (tmp_path / "val/cut.ply").write_text("ply")
    detdata.write_ply(tmp_path / "val/bare.ply", Scan(ROOMS[7].xyz))

    report = detdata.check_dataset(detdata.open_dataset(tmp_path))
    for start, words in [
        ("sign.ply", "sign reversed"),
        ("degrees.ply", "in degrees"),
        ("empty.ply", "empty boxes"),
        ("mm.ply", "perhaps mm"),
        ("lying.ply", "y up"),
        ("twin.ply", "both splits"),
        ("novel.ply", "only in validation"),
        ("'cup'", "about 8 cm"),
        ("bare.ply", "no label file"),
    ]:
        assert any(start in warning and words in warning for warning in report.warnings), start
    assert not any(warning.split()[0].endswith("fine.ply") for warning in report.warnings)
    assert len(report.errors) == 1 and "cut.ply" in report.errors[0]
    assert report.classes["cup"][:2] == (0, 1)


@pytest.mark.parametrize("name", ["scannet_mmdet3d", "sunrgbd_votenet", "labelcloud"])
def test_check_finds_nothing_wrong_with_real_data(samples, name):
    report = detdata.check_dataset(detdata.open_dataset(samples / name))
    assert [w for w in report.warnings if "only in validation" not in w] == report.errors == []
