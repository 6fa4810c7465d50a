import numpy as np
import pytest

import detdata
from detdata.pairing import is_label_file

CHAIR = [0, 0, 0.4, 0.5, 0.5, 0.8, 0]


@pytest.mark.parametrize(
    ("boxes", "names", "warning"),
    [
        ([], [], "has no box"),
        ([np.multiply(CHAIR, 1000)], ["chair"], 'about 800 m. If that is wrong, state its "units"'),
        ([[*CHAIR[:6], 90]], ["chair"], "may be in degrees: 1 (chair)"),
        ([CHAIR, CHAIR], ["chair", "Chair"], "the same chair twice: boxes 1 and 2"),
        ([CHAIR, CHAIR], ["chair", "chairs"], "'chair' and 'chairs', which count as different"),
    ],
)
def test_a_file_without_its_scan(tmp_path, boxes, names, warning):
    labels = detdata.Labels(np.reshape(boxes, (-1, 7)), tuple(names))
    detdata.write_labels(tmp_path / "a.json", labels)
    report = detdata.check_labels(tmp_path / "a.json")
    assert (report.boxes, report.scan, len(report.warnings)) == (len(names), None, 1)
    assert warning in report.warnings[0]


def test_boxes_are_checked_against_their_scan(tmp_path):
    room = detdata.generate_room(0, detdata.RoomSettings(points=20_000))
    scan, file = tmp_path / "points/a.ply", tmp_path / "labels/a.json"
    detdata.write_ply(scan, detdata.Scan(room.xyz))
    detdata.write_labels(file, detdata.Labels(room.boxes, room.names))
    report = detdata.check_labels(file)
    assert (report.scan, report.warnings) == (str(scan), [])
    assert {name: row.boxes for name, row in report.classes.items()} == {
        name: room.names.count(name) for name in room.names
    }
    detdata.write_labels(file, detdata.Labels(np.array([[40, *CHAIR[1:]]]), ("chair",), np.ones(1)))
    prediction, empty = detdata.check_labels(file).warnings
    assert "is a prediction" in prediction and "has empty boxes" in empty


def test_a_text_file_is_labels_only_beside_its_scan(tmp_path):
    (tmp_path / "a.txt").write_text("0 0 0.4 0.5 0.5 0.8 0 chair")
    assert not is_label_file(tmp_path / "a.txt")
    np.save(tmp_path / "a.npy", np.zeros((5, 3)))
    assert is_label_file(tmp_path / "a.txt")
