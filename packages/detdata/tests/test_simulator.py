import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import detdata
from detdata import AugmentSettings, DataError, RoomSettings, augment, simulate_room
from detdata.geometry import inside
from detdata.simulator.meshes import open_meshes

SMALL = RoomSettings(simulated=True, points=10_000, train=3, val=2)
WEDGE = "v 0 0 0\nv 1 0 0\nv 0 0 1\nv 0 1 0\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.fixture(scope="module")
def rooms():
    return [simulate_room(index, SMALL) for index in range(80)]


@pytest.fixture
def library(tmp_path):
    """A folder with a Sweet Home 3D library of a chair, and of a car, which stays outdoors."""
    catalogue = "".join(
        f"name#{n}={name}\ncategory#{n}={category}\nmodel#{n}=/a.obj\n"
        f"width#{n}=50\ndepth#{n}=60\nheight#{n}=90\n"
        for n, (name, category) in enumerate([("Oak chair", "Kitchen"), ("Car", "Vehicles")], 1)
    )
    with zipfile.ZipFile(tmp_path / "mine.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", catalogue)
        archive.writestr("a.obj", WEDGE)
    return tmp_path


def test_rooms_follow_their_seed_and_are_renewed(rooms):
    data = detdata.generated_rooms(SMALL)
    np.testing.assert_array_equal(data.train[1].load().xyz, rooms[1].xyz)
    np.testing.assert_array_equal(data.train[1].renew(2).xyz, rooms[7].xyz)
    assert simulate_room(0, replace(SMALL, seed=1)).names != rooms[0].names
    assert data.val[0].renew is None and data.rotated


def test_all_classes_occur_about_as_often_and_as_large_as_in_scannet(rooms):
    counts = Counter(name for room in rooms for name in room.names)
    assert set(counts) == set(detdata.generated_rooms(SMALL).classes)
    assert counts.most_common(1)[0][0] == "chair" and 8 < counts.total() / len(rooms) < 18
    boxes, names = np.concatenate([r.boxes for r in rooms]), [n for r in rooms for n in r.names]
    for name, height in {"chair": 0.78, "door": 1.88, "table": 0.7, "sofa": 0.82}.items():
        assert np.median(boxes[np.isin(names, name), 5]) == pytest.approx(height, rel=0.2)


def test_a_box_holds_its_own_points(rooms):
    for room in rooms:
        assert np.isfinite(room.xyz).all() and 0 <= room.rgb.min() <= room.rgb.max() <= 1
        for index, box in enumerate(room.boxes):
            assert inside(room.xyz[room.owners == index], box, 1e-3).all()


def test_any_turn_and_thinning_keep_points_in_their_boxes(rooms):
    settings = AugmentSettings(crop=None, any_turn=1, quarter_turns=True, tilt=1, thinning=0.9)
    scenes = [
        augment(r, settings, 5000, True, np.random.default_rng(i)) for i, r in enumerate(rooms[:9])
    ]
    assert min(len(np.unique(scene.xyz, axis=0)) for scene in scenes) < 4000
    for scene in scenes:
        assert len(scene.xyz) == 5000
        for index, box in enumerate(scene.boxes):
            assert inside(scene.xyz[scene.owners == index], box, 0.05).all()


def test_meshes_come_from_a_library_or_its_pack(library, rooms):
    detdata.pack_meshes(library, library / "pack.npz")
    for path in (library, library / "pack.npz"):
        assert {
            role: [m.size.tolist() for m in own] for role, own in open_meshes(path).items()
        } == {"chair": [[0.5, 0.6, 0.9]]}
    with_meshes = [simulate_room(i, replace(SMALL, meshes=str(library))) for i in range(9)]
    assert any(a.names != b.names for a, b in zip(with_meshes, rooms, strict=False))


def test_a_folder_without_meshes_says_where_to_get_them(tmp_path):
    with pytest.raises(DataError, match="sweethome3d-furniture"):
        simulate_room(0, replace(SMALL, meshes=str(tmp_path)))
