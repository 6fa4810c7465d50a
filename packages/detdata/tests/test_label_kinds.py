"""Labels as particular tools and data sets keep them."""

import json
from dataclasses import replace

import numpy as np
import pytest

import detdata
from detdata import DataError, FileSettings, Labels, Scan, open_dataset, read_labels

ROOM = detdata.generate_room(0, detdata.RoomSettings(points=3000))
OWN = [ROOM.xyz[ROOM.owners == index] for index in range(len(ROOM.boxes))]
BOUNDS = np.array([[*(p.min(0) + p.max(0)) / 2, *np.ptp(p, axis=0), 0] for p in OWN])
CLASSES = sorted(set(ROOM.names))
NUMBERS = np.append(detdata.class_indices(ROOM.names, CLASSES), -1)[ROOM.owners]


def save(stem, labels=Labels(ROOM.boxes, ROOM.names)):
    detdata.write_ply(stem.with_suffix(".ply"), Scan(ROOM.xyz))
    detdata.write_labels(stem.with_suffix(".json"), labels)


def assert_has_the_instances(folder):
    (entry,) = open_dataset(folder).train
    nearest = np.abs(BOUNDS[:, None] - entry.boxes).sum(2).argmin(1)
    np.testing.assert_allclose(entry.boxes[nearest], BOUNDS, atol=3e-3)
    assert (len(entry.names), *(entry.names[i] for i in nearest)) == (len(BOUNDS), *ROOM.names)
    assert len(entry.load().xyz) == len(ROOM.xyz)


def test_s3dis_rooms(tmp_path):
    folder = tmp_path / "Area_1/office_1/Annotations"
    folder.mkdir(parents=True)
    np.savetxt(folder.with_name("office_1.txt"), ROOM.xyz)
    np.savetxt(folder / "wall_1.txt", ROOM.xyz[ROOM.owners < 0])
    for index, (name, xyz) in enumerate(zip(ROOM.names, OWN, strict=True)):
        np.savetxt(folder / f"{name}_{index}.txt", xyz)
    assert_has_the_instances(tmp_path)


def test_pointcept_folders(tmp_path):
    from detdata.layouts.benchmarks import SCANNET_CLASSES

    (folder := tmp_path / "train/scene").mkdir(parents=True)
    segment = np.append(2 + detdata.class_indices(ROOM.names, SCANNET_CLASSES), 0)[ROOM.owners]
    fields = {"coord": ROOM.xyz, "color": ROOM.rgb, "segment20": segment, "instance": ROOM.owners}
    for name, values in fields.items():
        np.save(folder / name, values)
    assert_has_the_instances(tmp_path)
    np.testing.assert_allclose(detdata.read_scan(folder / "coord.npy").rgb, ROOM.rgb)


@pytest.mark.parametrize("suffix", ["npz", "ply"])
def test_labels_on_a_scans_own_points(tmp_path, suffix):
    (tmp_path / "classes.txt").write_text("\n".join(CLASSES))
    if suffix == "npz":
        np.savez(tmp_path / "a", points=ROOM.xyz, instance=ROOM.owners, label=NUMBERS)
    else:
        fields = [f"property float {n}" for n in ("x", "y", "z", "scalar_Instance", "scalar_Label")]
        header = [
            "ply",
            "format ascii 1.0",
            f"element vertex {len(NUMBERS)}",
            *fields,
            "end_header",
        ]
        table = np.column_stack([ROOM.xyz, ROOM.owners, NUMBERS])
        np.savetxt(tmp_path / "a.ply", table, header="\n".join(header), comments="")
    assert_has_the_instances(tmp_path)


def test_supervisely_and_cvat(tmp_path):
    values = {"position": (1, 2, 3), "dimensions": (4, 5, 6), "rotation": (0, 0, 0.5)}
    geometry = {name: dict(zip("xyz", own, strict=True)) for name, own in values.items()}
    figure = {"objectKey": "k", "geometryType": "cuboid_3d", "geometry": geometry}
    document = {"objects": [{"key": "k", "classTitle": "desk"}], "figures": [figure]}
    detdata.write_ply(tmp_path / "ds0/pointcloud/a.ply", Scan(ROOM.xyz))
    (tmp_path / "ds0/ann").mkdir()
    (tmp_path / "ds0/ann/a.ply.json").write_text(json.dumps(document))
    (entry,) = open_dataset(tmp_path).train
    assert (entry.names, entry.boxes.tolist()) == (("desk",), [[1, 2, 3, 4, 5, 6, 0.5]])


def test_labelclouds_kitti_in_the_cameras_frame(tmp_path):
    for folder in ("labels", "calib"):
        (tmp_path / folder).mkdir()
    (tmp_path / "labels/_classes.json").write_text('{"format": "kitti"}')
    (tmp_path / "labels/a.txt").write_text("cart 0 0 0 0 0 0 0 1 2 3 -5 0.5 4 0.25")
    with pytest.raises(DataError, match="camera frame"):
        read_labels(tmp_path / "labels/a.txt")
    calibration = "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 1 1 0 0 0\n"
    (tmp_path / "calib/a.txt").write_text(calibration)
    boxes = read_labels(tmp_path / "labels/a.txt").boxes
    np.testing.assert_allclose(boxes, [[4, 5, 1, 3, 2, 1, np.pi / 2 - 0.25]])


@pytest.mark.parametrize("key", ["rz", "rot", "quaternion", "yaw_deg", "Rotation_Z"])
def test_a_turn_under_another_key_is_refused(tmp_path, key):
    box = {"label": "a", "center": [0, 0, 0], "size": [1, 1, 1], key: 1}
    (tmp_path / "a.json").write_text(json.dumps({"boxes": [box]}))
    with pytest.raises(DataError, match="call it 'yaw'"):
        read_labels(tmp_path / "a.json")


def test_classes_are_merged_and_left_out_without_editing_files(tmp_path):
    save(tmp_path / "a", Labels(ROOM.boxes[:3], ("Stool", "chair", "lamp")))
    data = open_dataset(tmp_path, FileSettings(rename=("stool=chair",), only=("chair",)))
    assert data.classes == ("chair",)
    assert data.train[0].names == data.train[0].load().names == ("chair", "chair")
    with pytest.raises(DataError, match="No box is a 'stol'"):
        open_dataset(tmp_path, FileSettings(rename=("stol=chair",)))


def test_untouched_predictions_are_no_labels(tmp_path):
    labels = Labels(ROOM.boxes, ROOM.names)
    save(tmp_path / "guess", replace(labels, scores=np.ones(len(ROOM.names))))
    with pytest.raises(DataError, match=r"guess\.json is a prediction"):
        open_dataset(tmp_path)
    save(tmp_path / "true")
    data = open_dataset(tmp_path)
    assert [entry.name for entry in data.train] == ["true"] and "guess.json" in data.notes[0]


def test_labelled_scans_are_found_at_any_depth(tmp_path):
    for stem in ("train/a", "train/house/b", "train/house/floor/wing/room/c", "test/d"):
        save(tmp_path / stem)
    (tmp_path / "train/house/loop").symlink_to(tmp_path / "train")
    data = open_dataset(tmp_path)
    assert [entry.name for entry in (*data.train, *data.val)] == ["a", "b", "c"]
    assert "d.ply is in neither split" in data.notes[0]


@pytest.mark.parametrize("name", [None, " "])
def test_a_box_without_a_class_is_refused(tmp_path, name):
    ones = dict.fromkeys("xyz", 1)
    box = {
        "obj_type": name,
        "psr": {"position": ones, "scale": ones, "rotation": ones | {"x": 0, "y": 0}},
    }
    (tmp_path / "a.json").write_text(json.dumps([box]))
    with pytest.raises(DataError, match=r"a\.json: box 1 has no class"):
        read_labels(tmp_path / "a.json")
