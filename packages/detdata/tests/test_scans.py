import struct

import laspy
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pypcd4 import Encoding, PointCloud

from detdata import DataError, RoomSettings, Scan, generate_room, read_scan, write_ply

ROOM = generate_room(0, RoomSettings(points=2000)).with_points(np.arange(1000))
XYZ = ROOM.xyz.astype(float).round(3) + np.array([500_000, 4_000_000, 100])
RGB = np.rint(ROOM.rgb * 255).astype(int)
with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_reads(path, xyz=XYZ, colour=True):
    scan = read_scan(path)
    np.testing.assert_allclose(scan.xyz, xyz, atol=1e-5, rtol=0)
    assert (scan.rgb is not None) == colour
    if colour:
        np.testing.assert_allclose(scan.rgb, RGB / 255, atol=2e-3)


def lines(separator=" ", colours=RGB):
    return [separator.join(map(str, [*p.round(3), *c])) for p, c in zip(XYZ, colours, strict=True)]


def ply_header(form, count=1000, colour="uchar"):
    fields = [f"property double {n}" for n in "xyz"] + [
        f"property {colour} {n}" for n in ("red", "green", "blue")
    ]
    return "\n".join(
        ["ply", f"format {form} 1.0", f"element vertex {count}", *fields, "end_header\n"]
    )


def pcd_header(count=1000, kind="U", data="ascii"):
    sizes = f"FIELDS x y z rgb\nSIZE 8 8 8 4\nTYPE F F F {kind}\nCOUNT 1 1 1 1"
    return f"VERSION 0.7\n{sizes}\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA {data}\n"


@pytest.mark.parametrize(
    ("name", "count"),
    {
        "room_scan1.pcd": 112_586,
        "region_growing_tutorial.pcd": 108_104,
        "office1.pcd": 254_456,
        "colored_cloud.pcd": 1000,
        "sac_plane_test.pcd": 3283,
        "autzen-utm.pcd": 1065,
        "single-depth-1.ply": 252_179,
        "fragment_000.ply": 5028,
        "text_extradim.ply": 1,
        "simple_binary.ply": 3,
        "diamond.ply": 6,
        "pumpAVisualReferenceImage.e57": 155_201,
        "ColourRepresentation.e57": 153,
        "simple.las": 1065,
        "simple.laz": 1065,
        "test1_4.las": 1000,
        "test.pts": 19,
        "multisensor_lidar.xyz": 33_656,
    }.items(),
)
def test_files_of_real_tools(samples, tmp_path, name, count):
    path = samples / "formats" / name
    if path.suffix == ".e57":
        pytest.importorskip("pye57")
    scan = read_scan(path)
    assert len(scan.xyz) == count
    assert scan.dropped == (52_744 if name == "office1.pcd" else 0)
    if path.suffix != ".xyz":  # it states no count
        (tmp_path / name).write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
        with pytest.raises(DataError, match=name):
            read_scan(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "scale"),
    [("uchar", 1), ("ushort", 257), ("ushort", 1), ("float", 1 / 255), ("float", 1)],
)
def test_ascii_ply_with_any_scale_of_colour(tmp_path, kind, scale):
    text = ply_header("ascii", colour=kind) + "\n".join(lines(colours=RGB * scale))
    (tmp_path / "a.ply").write_text(text)
    assert_reads(tmp_path / "a.ply")


@pytest.mark.parametrize(
    "save",
    [
        lambda t: "\ufeff" + t,
        lambda t: t.replace("\n", "\r\n"),
        lambda t: t + "\n\n",
        lambda t: t.replace("header\n", "header\n\n"),
    ],
)
@pytest.mark.parametrize("suffix", ["ply", "pcd"])
def test_ascii_clouds_as_editors_save_them(tmp_path, save, suffix):
    text = ply_header("ascii") + "\n".join(lines())
    if suffix == "pcd":
        text = pcd_header() + "\n".join(lines(colours=RGB @ [[65536], [256], [1]]))
    (tmp_path / f"a.{suffix}").write_bytes(save(text).encode())
    assert_reads(tmp_path / f"a.{suffix}")


def test_binary_ply_in_both_byte_orders(tmp_path):
    write_ply(tmp_path / "Küche 1.PLY", Scan(XYZ, RGB / 255))
    assert_reads(tmp_path / "Küche 1.PLY")
    body = b"".join(struct.pack(">3d3B", *p, *c) for p, c in zip(XYZ, RGB, strict=True))
    (tmp_path / "big.ply").write_bytes(ply_header("binary_big_endian").encode() + body)
    assert_reads(tmp_path / "big.ply")


@pytest.mark.parametrize("form", ["integer", "float", "compressed"])
def test_packed_pcd_colour(tmp_path, form):
    packed = (RGB @ [65536, 256, 1]).astype(np.uint32)
    if form == "compressed":
        cloud = PointCloud.from_points(
            [*XYZ.T, packed.view("f")], ("x", "y", "z", "rgb"), ("d", "d", "d", "f")
        )
        cloud.save(tmp_path / "a.pcd", Encoding.BINARY_COMPRESSED)
    else:
        values = packed if form == "integer" else packed.view("f").astype(float)
        (tmp_path / "a.pcd").write_text(
            pcd_header(kind="F") + "\n".join(lines(colours=values[:, None]))
        )
    assert_reads(tmp_path / "a.pcd")


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_las_keeps_millimetres(tmp_path, suffix):
    cloud = laspy.create(point_format=2)
    cloud.header.offsets, cloud.header.scales = XYZ[0], [0.001] * 3
    cloud.x, cloud.y, cloud.z = XYZ.T
    cloud.red, cloud.green, cloud.blue = RGB.T * 257
    cloud.write(tmp_path / f"a.{suffix}")
    assert_reads(tmp_path / f"a.{suffix}")


def test_e57_moves_each_scan_by_its_pose(tmp_path):
    pye57 = pytest.importorskip("pye57")
    quarter_turn, origin = np.array([1, 0, 0, 1]) / np.sqrt(2), XYZ[0]
    local = XYZ - origin
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        for rows, points, rotation in [
            (slice(400), local, np.array([1.0, 0, 0, 0])),
            (slice(400, None), local[:, [1, 0, 2]] * [1, -1, 1], quarter_turn),
        ]:
            names = "cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"
            columns = dict(zip(names, [*points[rows].T, *RGB[rows].T], strict=True))
            file.write_scan_raw(columns, rotation=rotation, translation=origin)
    assert_reads(tmp_path / "a.e57")


def test_arrays(tmp_path):
    table = np.column_stack([XYZ, RGB])
    np.save(tmp_path / "a.npy", np.vstack([table, np.full((2, 6), np.nan)]))
    assert_reads(tmp_path / "a.npy")
    assert read_scan(tmp_path / "a.npy").dropped == 2
    np.savez(tmp_path / "a.npz", Points=XYZ, colors=RGB.astype(np.uint8))
    assert_reads(tmp_path / "a.npz")
    np.save(tmp_path / "normals.npy", np.column_stack([XYZ, np.eye(3)[RGB[:, 0] % 3]]))
    assert_reads(tmp_path / "normals.npy", colour=False)
    np.save(tmp_path / "code.npy", np.array([[1, 2, print]]))
    with pytest.raises(DataError, match=r"code\.npy"):
        read_scan(tmp_path / "code.npy")


@pytest.mark.parametrize("width", [3, 4, 6, 7])
@pytest.mark.parametrize("scale", [1, 255])
@pytest.mark.parametrize("count", [840, 997])
def test_a_raw_file_shows_its_width(tmp_path, width, scale, count):
    intensity = np.random.default_rng(0).random((1000, 1))
    extras = {3: [], 4: [intensity], 6: [RGB / scale], 7: [intensity, RGB / scale]}[width]
    np.column_stack([ROOM.xyz, *extras])[:count].astype("<f4").tofile(tmp_path / "a.bin")
    np.testing.assert_array_equal(read_scan(tmp_path / "a.bin").xyz, ROOM.xyz[:count])


@with_files
@given(
    separator=st.sampled_from([" ", "   ", "\t", ",", ", ", ";", "; "]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    bom=st.booleans(),
    title=st.sampled_from(["", "Scan of room 12", "# 1 2 3", "1000"]),
    header=st.sampled_from(
        ["", "x y z r g b", "//X Y Z Red Green Blue", '"X" "Y" "Z" "R" "G" "B"']
    ),
    decimal_comma=st.booleans(),
    gaps=st.booleans(),
    trailing=st.booleans(),
)
def test_text_as_people_save_it(
    tmp_path, separator, newline, bom, title, header, decimal_comma, gaps, trailing
):
    rows = [line + separator * trailing for line in lines(separator)]
    if decimal_comma and "," not in separator:
        rows = [row.replace(".", ",") for row in rows]
    if gaps:
        rows[5:5] = ["", separator * 5]
    text = newline.join([title, header.replace(" ", separator), *rows, ""])
    (tmp_path / "a.CSV").write_bytes(text.encode("utf-8-sig" if bom else "utf-8"))
    assert_reads(tmp_path / "a.CSV")


def test_a_header_picks_the_columns(tmp_path):
    rows = [f"p{i},{z},{x},{y}" for i, (x, y, z) in enumerate(XYZ)]
    (tmp_path / "a.csv").write_text("\n".join(["id,Elevation (m),Easting (m),Northing (m)", *rows]))
    assert_reads(tmp_path / "a.csv", colour=False)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        *(
            (f"a.{suffix}", "", "is empty")
            for suffix in ("ply", "pcd", "las", "e57", "xyz", "npy", "bin")
        ),
        ("a.xyz", "1 2 3\n4 5 6\n7 8", "line 3"),
        ("a.xyz", "1 2 3\n4 five 6", "line 2"),
        ("a.xyz", "1 2 3\n4 5 6 7 8 9", "line 2"),
        ("a.xyz", "nan nan nan", "no finite point"),
        ("a.csv", "1,2,3".encode("utf-16").decode("latin1"), "UTF-8"),
        ("a.pts", "3\n1 2 3\n4 5 6", "promises 3"),
        ("a.pts", "9000000000\n1 2 3", "limit"),
        ("a.ply", ply_header("ascii", 3) + "1 2 3 4 5 6\n", "3 points"),
        ("a.ply", ply_header("ascii", 9 * 10**9) + "1 2 3 4 5 6\n", "limit"),
        ("a.ply", ply_header("binary_little_endian", 9 * 10**9) + "x" * 27, "limit"),
        ("a.pcd", pcd_header(9 * 10**9, data="binary") + "x" * 28, "limit"),
        ("a.fbx", "v 1 2 3", ".ply"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content.encode("latin1"))
    with pytest.raises(DataError, match=f"{name}.*{words}"):
        read_scan(tmp_path / name)


@with_files
@given(
    st.text('0123456789.,;-e \t\nxyz#"', max_size=80), st.sampled_from(["xyz", "bin", "pcd", "ply"])
)
def test_any_content_gives_points_or_a_message(tmp_path, text, suffix):
    (tmp_path / f"a.{suffix}").write_text(text)
    try:
        assert np.isfinite(read_scan(tmp_path / f"a.{suffix}").xyz).all()
    except DataError as error:
        assert f"a.{suffix}" in str(error)
