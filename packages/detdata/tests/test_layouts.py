import json
import os
import pickle
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import detdata
from detdata import DataError, FileSettings, Labels, Scan, open_dataset, read_labels
from detdata.geometry import inside, turn_matrix, wrap
from detdata.layouts.scannet_splits import in_official_order, scannet_split

ROOM = detdata.generate_room(1, detdata.RoomSettings(points=5000, rotated=True))
BOXES = ROOM.boxes.astype(float)


def counts(scene):
    return [int(inside(scene.xyz, box).sum()) for box in scene.boxes]


def assert_same_boxes(a, b, atol=1e-5):
    np.testing.assert_allclose(a[:, :6], b[:, :6], atol=atol, rtol=0)
    np.testing.assert_allclose(wrap(a[:, 6] - b[:, 6]), 0, atol=atol)


def writable_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)
    for folder in [target, *(path for path in target.rglob("*") if path.is_dir())]:
        folder.chmod(0o755)
    return target


def prepare(source, out, *more):
    return [failure for failure in detdata.Preparation.plan(source, out, *more).run(2) if failure]


def test_scannet_is_the_same_in_every_layout(samples, tmp_path):
    assert prepare(samples / "scannet_raw", tmp_path) == []
    folders = ["scannet_mmdet3d", "scannet_mmdet3d/legacy", "scannet_votenet", tmp_path]
    first, *others, raw = (open_dataset(samples / f).train[0].load() for f in folders)
    assert (len(first.xyz), len(first.boxes), counts(first)[:3]) == (40_684, 27, [429, 139, 2746])
    for scene in [*others, raw]:
        assert scene.names == first.names
        np.testing.assert_allclose(scene.xyz, first.xyz, atol=1e-5)
        np.testing.assert_allclose(scene.rgb, first.rgb, atol=1e-6)
        np.testing.assert_array_equal(scene.owners, first.owners)
    for scene in others:
        assert_same_boxes(scene.boxes, first.boxes)
    expected = np.load(samples / "scannet_raw/expected_bbox.npy")
    np.testing.assert_allclose(raw.boxes[:, :6], expected[:, :6], atol=1e-5)


def test_the_official_scannet_split(samples):
    lists = {
        s: (samples / f"scannet_votenet/meta_data/scannetv2_{s}.txt").read_text().split()
        for s in ("train", "val", "test")
    }
    for split, names in lists.items():
        assert set(map(scannet_split, names)) == {None if split == "test" else split}
    entries = [detdata.Entry(name, "", BOXES, (), print) for name in sorted(lists["train"])]
    assert [entry.name for entry in in_official_order(entries)] == lists["train"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_sunrgbd_is_the_same_in_every_layout(samples, tmp_path, version):
    assert prepare(samples / "sunrgbd_raw", tmp_path, version) == []
    raw = open_dataset(tmp_path)
    exported = open_dataset(
        samples / "sunrgbd_votenet/sunrgbd_trainval", FileSettings(label_version=version)
    )
    assert (raw.label_version, raw.frame, raw.rotated) == (version, "camera", True)
    for ours, theirs in zip([*raw.train, *raw.val], exported.train, strict=True):
        a, b = ours.load(), theirs.load()
        assert (a.name, a.names) == (b.name, b.names)
        assert_same_boxes(a.boxes, b.boxes)
        np.testing.assert_allclose(a.xyz, b.xyz, atol=1e-4)
        assert np.abs(a.rgb - b.rgb).mean() < 0.005  # JPEG decoders differ a little


def test_sunrgbd_in_votenets_layout(samples):
    data, exported = (
        open_dataset(samples / "sunrgbd_votenet" / part) for part in (".", "sunrgbd_trainval")
    )
    scenes = [entry.load() for entry in [*data.train, *data.val]]
    for scene, wanted in zip(
        scenes, [[3071, 66, 12893], [20597, 3297], [18402, 1087, 1212]], strict=True
    ):
        assert [inside(scene.xyz, box, 0).sum() for box in scene.boxes] == wanted
    assert_same_boxes(scenes[0].boxes, exported.train[0].boxes)


def test_an_old_sunrgbd_index_needs_its_sign(samples):
    folder = samples / "sunrgbd_mmdet3d"
    new = open_dataset(folder).val[0].load()
    assert [inside(new.xyz, box, 0).sum() for box in new.boxes] == [951, 18_117]
    with pytest.raises(DataError, match="--clockwise"):
        open_dataset(folder / "legacy")
    old = open_dataset(folder / "legacy", FileSettings(clockwise=True)).val[0]
    assert old.names == new.names == ("night_stand", "bed")
    assert_same_boxes(old.boxes, new.boxes)


def test_labelcloud_sample(samples):
    scene = open_dataset(samples / "labelcloud", frame="camera").train[0].load()
    assert (scene.names, inside(scene.xyz, scene.boxes[0], 0).sum()) == (("cart",), 3600)


def test_prepare_counts_failures_and_resumes(samples, tmp_path):
    source = writable_copy(samples / "scannet_raw", tmp_path / "raw")
    for name in ("scene0000_01", "scene0011_00"):
        (source / "scans" / name).mkdir()
        for file in (source / "scans/scene0000_00").iterdir():
            shutil.copy(file, source / "scans" / name / file.name.replace("scene0000_00", name))
    mesh = source / "scans/scene0011_00/scene0011_00_vh_clean_2.ply"
    whole = mesh.read_bytes()
    mesh.write_bytes(whole[:9000])
    with pytest.raises(DataError, match="dest3d prepare"):
        open_dataset(source)

    (failure,) = prepare(source, tmp_path / "out")
    assert mesh.name in failure
    assert "not fully prepared" in open_dataset(tmp_path / "out").notes[0]
    mesh.write_bytes(whole)
    assert len(detdata.Preparation.plan(source, tmp_path / "out").waiting) == 1
    assert prepare(source, tmp_path / "out") == []
    data = open_dataset(tmp_path / "out")
    assert (len(data.train), len(data.val), data.notes) == (2, 1, ())
    with pytest.raises(DataError, match="holds something else"):
        prepare(source, source)


def test_an_index_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "scannet_infos_train.pkl").write_bytes(pickle.dumps([Trap()]))
    with pytest.raises(DataError, match="wants to run"):
        open_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


def xyz(values, keys="xyz"):
    return dict(zip(keys, map(float, values), strict=True))


def labelcloud(name, box, unit):
    size = xyz(box[3:6], ("length", "width", "height"))
    return {
        "name": name,
        "centroid": xyz(box[:3]),
        "dimensions": size,
        "rotations": xyz([0, 0, unit(box[6])]),
    }


def vertices(name, box):
    signs = np.array([[x, y, z] for z in (-1, 1) for x, y in ((-1, -1), (-1, 1), (1, 1), (1, -1))])
    return {
        "name": name,
        "vertices": (signs * box[3:6] / 2 @ turn_matrix(box[6]).T + box[:3]).tolist(),
    }


def text(rows):
    return "\n".join(" ".join(map(str, row)) for row in rows)


EACH = list(zip(ROOM.names, BOXES, strict=True))
TOOLS = {
    "labelCloud, degrees": (
        "pointclouds/a.ply",
        "labels/a.json",
        {"objects": [labelcloud(n, b, lambda a: np.degrees(a) % 360) for n, b in EACH]},
    ),
    "labelCloud, radians": (
        "pointclouds/a.ply",
        "labels/a.json",
        {"objects": [labelcloud(n, b, wrap) for n, b in EACH]},
    ),
    "labelCloud, vertices": (
        "pointclouds/a.ply",
        "labels/a.json",
        {"objects": [vertices(n, b) for n, b in EACH]},
    ),
    "labelCloud, text": (
        "pointclouds/a.ply",
        "labels/a.txt",
        text([n, *[0] * 7, *b[5:2:-1], *b[:3], b[6]] for n, b in EACH),
    ),
    "SUSTechPOINTS": (
        "drive/lidar/a.ply",
        "drive/label/a.json",
        [
            {
                "obj_type": n,
                "psr": {
                    "position": xyz(b[:3]),
                    "scale": xyz(b[3:6]),
                    "rotation": xyz([0.01, 0, b[6]]),
                },
            }
            for n, b in EACH
        ],
    ),
    "MMDetection3D, centres": ("points/a.ply", "labels/a.txt", text([*b, n] for n, b in EACH)),
    "MMDetection3D, bottoms": (
        "points/a.ply",
        "labels/a.txt",
        text([*b[:2], b[2] - b[5] / 2, *b[3:], n] for n, b in EACH),
    ),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_every_tool_gives_the_same_boxes(tmp_path, tool):
    scan, labels, content = TOOLS[tool]
    detdata.write_ply(tmp_path / scan, Scan(ROOM.xyz, ROOM.rgb))
    (tmp_path / labels).parent.mkdir()
    (tmp_path / labels).write_text(content if isinstance(content, str) else json.dumps(content))
    entry = open_dataset(tmp_path).train[0]
    assert entry.names == ROOM.names
    assert_same_boxes(entry.boxes, BOXES)


def test_arkitscenes(tmp_path):
    box = BOXES[0]
    obb = {
        "centroid": [*box[:3]],
        "axesLengths": [*box[3:6]],
        "normalizedAxes": [*turn_matrix(box[6]).T.flat],
    }
    data = [{"label": label, "segments": {"obbAligned": obb}} for label in ("tv monitor", "plant")]
    for split, name in [("Training", "41"), ("Validation", "42")]:
        detdata.write_ply(tmp_path / f"3dod/{split}/{name}/{name}_3dod_mesh.ply", Scan(ROOM.xyz))
        (tmp_path / f"3dod/{split}/{name}/{name}_3dod_annotation.json").write_text(
            json.dumps({"data": data})
        )
    dataset = open_dataset(tmp_path)
    assert (len(dataset.train), len(dataset.val), dataset.classes) == (1, 1, ("tv_monitor",))
    assert_same_boxes(dataset.val[0].boxes, BOXES[:1])


def test_a_flat_folder_is_split_alike_every_time_and_image_sets_are_followed(tmp_path):
    for index in range(10):
        detdata.write_ply(tmp_path / f"s{index}.ply", Scan(ROOM.xyz[:99]))
        name = "Chair" if index == 3 else "chair"
        detdata.write_labels(
            tmp_path / f"S{index}.JSON", Labels(BOXES[:1] * [1, 1, 1, 1, 1, 1, 0], (name,))
        )
    detdata.write_ply(tmp_path / "unlabelled.ply", Scan(ROOM.xyz[:99]))
    data = open_dataset(tmp_path)
    assert (len(data.train), data.classes, data.rotated) == (8, ("chair",), False)
    assert [entry.name for entry in data.val] == [
        entry.name for entry in open_dataset(tmp_path).val
    ]
    assert "unlabelled.ply has no label file" in data.notes[0]
    np.testing.assert_allclose(data.mean_sizes(), BOXES[:1, 3:6], atol=1e-5)

    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "ImageSets/train.txt").write_text("\ufeffs4\r\n\r\ns2\r\n", "utf-8")
    (tmp_path / "ImageSets/val.txt").write_text("s7")
    data = open_dataset(tmp_path)
    assert [entry.name for entry in [*data.train, *data.val]] == ["s4", "s2", "s7"]


@pytest.mark.parametrize("up", ["x", "y", "z", "-x", "-y", "-z"])
def test_the_frame_of_a_file_does_not_change_the_scene(tmp_path, up):
    file = detdata.Placement(up, "mm", shift=np.array([5e5, -4e6, 30]))
    labels = Labels(file.restore(BOXES), ROOM.names, None, "mm", up)
    detdata.write_ply(tmp_path / "a.ply", Scan(file.move_back(ROOM.xyz)))
    detdata.write_labels(tmp_path / "a.json", labels)
    scene = open_dataset(tmp_path).train[0].load()
    plain, placement = detdata.place_scan(Scan(ROOM.xyz.astype(float)))
    np.testing.assert_allclose(scene.xyz, plain.xyz, atol=1e-5)
    assert_same_boxes(scene.boxes, placement.boxes(BOXES))
    with pytest.raises(DataError, match="has units mm, but --units is m"):
        open_dataset(tmp_path, FileSettings(units="m"))


def test_yaw_is_right_handed_about_the_up_axis():
    box = detdata.Placement("y").boxes(np.array([[0, 0, 0, 2, 0.1, 0.1, np.pi / 6]]))[0]
    tip = detdata.Placement("y").move(np.array([[np.cos(np.pi / 6), 0, -np.sin(np.pi / 6)]]) * 0.9)
    assert inside(tip, box).all()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1),
    st.lists(st.floats(0.01, 1e6), min_size=7, max_size=7),
)
def test_written_labels_read_back(tmp_path, name, numbers):
    detdata.write_labels(tmp_path / "a.json", Labels(np.array([numbers]), (name,), np.ones(1)))
    labels = read_labels(tmp_path / "a.json")
    assert labels.names == (name,)
    np.testing.assert_allclose(labels.boxes, [numbers], atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "content",
    [
        "1 2 3.5 4 5 6 0.5 office chair",
        "\ufeffRoom 12\r\nx,y,z,dx,dy,dz,yaw,name\r\n\r\n1,2,3.5,4,5,6,0.5,office "
        "chair\r\n,,,,,,,\r\n",
        '1;2;3,5;4;5;6;0,5;"office chair";',
        "1\t2\t3.5\t4\t5\t6\t0.5\toffice chair\n",
    ],
)
def test_text_labels_as_people_save_them(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content.encode())
    labels = read_labels(tmp_path / "a.txt")
    assert (labels.boxes.tolist(), labels.names) == ([[1, 2, 3.5, 4, 5, 6, 0.5]], ("office chair",))


BOX = '"label": "a", "center": [0, 0, 0], "size": [1, 1, 1]'


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", '{"boxes": [', "line 1"),
        (
            "a.json",
            '{"boxes": [{"label": "a", "center": [0, 0], "size": [1, 1, 1]}]}',
            r"boxes\[0\].center",
        ),
        ("a.json", f'{{"boxes": [{{{BOX.replace("1]", "-1]")}}}]}}', "greater than 0"),
        ("a.json", f'{{"boxes": [{{{BOX}, "yaw": NaN}}]}}', "finite"),
        ("a.json", f'{{"boxes": [{{{BOX}, "rotation": 1}}]}}', "call it 'yaw'"),
        (
            "a.json",
            json.dumps({"objects": [labelcloud("a", BOXES[0], lambda _: 2)]}),
            "degrees or radians",
        ),
        ("a.txt", "1 2 3 4 5 6 chair", "line 1"),
        ("a.txt", "just some notes", "no box"),
    ],
)
def test_bad_labels_are_named(tmp_path, name, content, words):
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=f"{name}.*{words}"):
        read_labels(tmp_path / name)


def test_a_benchmark_scan_is_placed_where_it_was_trained(samples):
    folder = samples / "scannet_mmdet3d"
    path = folder / "points/scene0000_00.bin"
    scene, placement = detdata.place_scan(path)
    np.testing.assert_array_equal(scene.xyz, detdata.open_dataset(folder).train[0].load().xyz)
    exported = samples / "scannet_votenet/scannet_train_detection_data/scene0000_00_vert.npy"
    np.testing.assert_allclose(detdata.place_scan(exported)[0].xyz, scene.xyz, atol=1e-5)
    # Restored boxes hold the same points of the file as they do of the aligned scene.
    box = placement.restore(scene.boxes)[2]
    assert detdata.geometry.inside(detdata.read_scan(path).xyz, box).sum() == 2746
