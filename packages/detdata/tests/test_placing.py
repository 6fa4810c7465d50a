"""A scan with an ordinary defect is placed as its clean form is."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import detdata
from detdata import RoomSettings, Scan, place_scan
from detdata.cleaning import without_ceiling
from detdata.tiling import storeys

ROOMS = [detdata.generate_room(index, RoomSettings(points=15_000)).xyz for index in range(4)]


def ceiling(xyz, rng):
    low, high = np.percentile(xyz, [0.5, 99.5], axis=0)
    low[2] = high[2] = max(high[2], low[2] + 2.5)
    return np.concatenate([xyz, rng.uniform(low, high, (len(xyz) // 4, 3))])


def tilt(xyz, rng):
    towards = rng.uniform(0, 2 * np.pi)
    return Rotation.from_rotvec([8 * np.cos(towards), 8 * np.sin(towards), 0], True).apply(xyz)


def tripod(xyz, rng):
    near = xyz[np.argsort(np.hypot(*(xyz - np.median(xyz, 0)).T[:2]))[: len(xyz) // 6]]
    return np.concatenate([xyz, rng.normal(rng.choice(near, 9 * len(xyz)), 0.003)])


def reflection(xyz, rng):
    mirrored = rng.choice(xyz, len(xyz) // 40)
    mirrored[:, 2] = 2 * np.percentile(xyz[:, 2], 1) - mirrored[:, 2]
    return np.concatenate([xyz, mirrored])


def survey(xyz, rng):
    return np.concatenate([xyz + np.array([5e5, 4.2e6, 310]), np.zeros((len(xyz) // 3, 3))])


def far_cluster(xyz, rng):
    return np.concatenate([xyz, rng.normal([25, 8, -3], 0.5, (len(xyz) // 30, 3))])


def two_storeys(xyz, rng):
    lower = ceiling(xyz, rng)
    return np.concatenate([lower, xyz + np.array([0, 0, np.ptp(lower[:, 2]) + 0.3])])


DEFECTS = [ceiling, tilt, tripod, reflection, survey, far_cluster, two_storeys]


def assert_placed_alike(xyz, defect, clean):
    """Each defect keeps the clean points first, so both placements can be tried on those."""
    spoilt = defect(xyz.astype(np.float64), np.random.default_rng(0))
    scene, placement = place_scan(Scan(spoilt))
    expected, placed = clean.move(xyz), placement.move(spoilt[: len(xyz)])
    error = placed - expected
    turn, _ = Rotation.align_vectors(expected - expected.mean(0), placed - placed.mean(0))
    # Two tilts in a row also turn a scan about z, which is not placing's to undo.
    assert np.degrees(np.hypot(*turn.as_rotvec()[:2])) < 0.5
    assert abs(error[:, 2].mean()) < 0.03
    assert len(scene.storeys) == (defect is two_storeys)
    if scene.storeys:
        assert len(list(storeys(scene))[1][0].xyz) == pytest.approx(len(xyz), rel=0.03)
    assert scene.xyz[:, 2].min() > -0.2 and np.abs(scene.xyz).max() < 20
    return error.mean(0)


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_does_not_move_a_generated_room(defect):
    for xyz in ROOMS:
        assert np.abs(assert_placed_alike(xyz, defect, place_scan(Scan(xyz))[1])).max() < 0.03


def test_no_defect_moves_a_real_floor(samples):
    for path in sorted(samples.glob("rooms/scannet/*.npz")):
        xyz = detdata.read_scan(path).xyz
        _, clean = place_scan(Scan(xyz))
        for defect in DEFECTS:
            assert np.abs(assert_placed_alike(xyz, defect, clean)[:2]).max() < 0.04


def test_a_clean_room_keeps_its_points_and_stays_level():
    for xyz in ROOMS:
        scene, placement = place_scan(Scan(xyz))
        assert (len(scene.xyz), scene.notes) == (len(xyz), ())
        np.testing.assert_array_equal(placement.level, np.eye(3))


def test_crowded_cells_are_thinned_and_the_others_are_not():
    xyz = ROOMS[0].astype(np.float64)
    scene, placement = place_scan(Scan(tripod(xyz, np.random.default_rng(0))))
    assert len(scene.xyz) < 2 * len(xyz) and "densest" in scene.notes[-1]
    middle = np.median(placement.move(xyz), 0)
    far, all_far = (np.hypot(*(p - middle).T[:2]) > 2 for p in (scene.xyz, placement.move(xyz)))
    assert far.sum() > 0.95 * all_far.sum() > 0


def test_each_storey_stands_on_its_own_floor():
    scene, _ = place_scan(Scan(two_storeys(ROOMS[0], np.random.default_rng(0))))
    (lower, _), (upper, shift) = storeys(scene)
    assert len(upper.xyz) == len(ROOMS[0]) < len(lower.xyz)
    assert shift[2] == pytest.approx(-scene.storeys[0], abs=0.05)
    np.testing.assert_allclose(upper.xyz, ROOMS[0], atol=0.03)


def test_a_scan_without_a_floor_loses_nothing():
    xyz = ROOMS[0][ROOMS[0][:, 2] > 0.1]
    assert len(place_scan(Scan(xyz), up="z")[0].xyz) == len(xyz)


def test_a_small_room_apart_from_a_large_floor_stays():
    shifts = [(0, 0), (4, 0), (8, 0), (0, 4), (4, 4), (8, 4), (30, 0)]
    xyz = np.concatenate([ROOMS[0] + np.array([x, y, 0]) for x, y in shifts])
    assert len(place_scan(Scan(xyz))[0].xyz) == len(xyz)


def test_labels_follow_a_tilted_scan_and_come_back(tmp_path):
    room, turn = detdata.generate_room(1), Rotation.from_rotvec([8, 0, 0], degrees=True)
    boxes = np.column_stack([turn.apply(room.boxes[:, :3]), room.boxes[:, 3:]])
    detdata.write_ply(tmp_path / "a.ply", Scan(turn.apply(room.xyz)))
    detdata.write_labels(tmp_path / "a.json", detdata.Labels(boxes, room.names))
    placed = detdata.open_dataset(tmp_path).train[0].load().boxes
    np.testing.assert_allclose(placed, room.boxes, atol=0.04)
    np.testing.assert_allclose(place_scan(tmp_path / "a.ply")[1].restore(placed), boxes, atol=1e-4)
    assert "tilted by 8.0 degrees" in detdata.check_scan(tmp_path / "a.ply").placing[0]


def test_a_depth_image_is_stood_upright():
    view = detdata.generate_room(1, RoomSettings(view="camera")).xyz
    level = Rotation.from_rotvec([np.arctan2(*-view[:, [2, 1]].mean(0) * [1, -1]), 0, 0]).apply(
        view
    )
    scene, placement = place_scan(Scan(level[:, [0, 2, 1]] * [1, -1, 1]))
    assert placement.up == "-y" and np.corrcoef(scene.xyz[:, 2], view[:, 2])[0, 1] > 0.999
    assert all(place_scan(Scan(xyz + np.array([0, 0, 2.4])))[1].up == "z" for xyz in ROOMS)


def test_a_ceiling_can_be_cut_away_and_walls_are_not_taken_for_one():
    for xyz in ROOMS:
        bare, covered = (
            place_scan(Scan(p))[0] for p in (xyz, ceiling(xyz, np.random.default_rng(0)))
        )
        assert without_ceiling(bare) is bare
        assert 0.95 * len(xyz) < len(without_ceiling(covered).xyz) <= len(xyz)
