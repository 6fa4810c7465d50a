"""Scans as particular tools write them."""

import struct
import tracemalloc

import laspy
import numpy as np
import pytest
import trimesh
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import detdata
from detdata import DataError, Scan, place_scan, read_scan

ROOM = detdata.generate_room(0, detdata.RoomSettings(points=6000))
XYZ, RGB = ROOM.xyz[:300].astype(float), np.rint(ROOM.rgb[:300] * 255)
RNG = np.random.default_rng(0)
EXTRAS = {
    "label": RNG.integers(13, size=(300, 1)),
    "instance": RNG.integers(250, size=(300, 1)),
    "scalar": RNG.uniform(0, 200, (300, 1)),
    "alpha": np.full((300, 1), 255),
    "normal": np.tile([0, 0.6, 0.8], (300, 1)),
    "rgb": RGB,
}


def assert_reads(path):
    scan = read_scan(path)
    np.testing.assert_allclose(scan.xyz, XYZ, atol=2e-3)
    np.testing.assert_allclose(scan.rgb, RGB / 255, atol=0.025)


def ply(fields, form="binary_little_endian", before=b"", after=b""):
    """`fields` maps each property's declaration to its column."""
    rows = np.rec.fromarrays([*XYZ.T.astype("f"), *fields.values()])
    names = ["float X", "float Y", "float Z", *fields]
    header = f"element vertex 300\n{''.join(f'property {name}{chr(10)}' for name in names)}"
    start = f"ply\nformat {form} 1.0\n".encode() + before + header.encode() + after
    return start + b"end_header\n" + rows.tobytes()


def channels(kind, names, values):
    return {f"{kind} {name}": column for name, column in zip(names, values.T, strict=True)}


BYTES = channels("uchar", ["Red", "Green", "Blue"], RGB.astype("u1"))
PCD = (
    b"VERSION .5\nFIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U U\nCOUNT 1 1 1 0 1\nPOINTS 300\n"
)
PACKED = (RGB @ [65536, 256, 1]).astype("u4")
PCD += b"DATA binary\n" + np.rec.fromarrays([*XYZ.T.astype("f"), PACKED]).tobytes()
FILES = {
    "faces.ply": ply(BYTES, after=b"element face 0\nelement camera 1\nproperty float a\n") + b"\n",
    "comment.ply": ply(BYTES, before=b"comment B\xfcro\n"),
    "packed.ply": ply({"uint rgb": PACKED}),
    "splat.ply": ply(
        channels("float", ["f_dc_0", "f_dc_1", "f_dc_2"], (RGB / 255 - 0.5) / 0.2820948)
    ),
    "bright.ply": ply(channels("float", "rgb", np.where(RGB == 255, 1.02, RGB / 255))),
    "padded.pcd": PCD,
}


@pytest.mark.parametrize("name", FILES)
def test_headers_and_colours_of_other_tools(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert_reads(tmp_path / name)


@pytest.mark.parametrize(
    "layout",
    [
        *("rgb label", "rgb instance", "rgb label instance", "rgb scalar normal", "rgb alpha"),
        *("scalar rgb", "instance rgb", "normal rgb label", "rgb normal"),
    ],
)
def test_colour_is_found_among_unnamed_columns(tmp_path, layout):
    np.savetxt(tmp_path / "a.asc", np.hstack([XYZ, *map(EXTRAS.get, layout.split())]))
    assert_reads(tmp_path / "a.asc")


def test_columns_that_could_both_be_colour_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([XYZ, RGB.mean(1).round(), RGB]))
    with pytest.raises(DataError, match="columns 4 to 6 or 5 to 7"):
        read_scan(tmp_path / "a.npy")


def test_a_height_beside_z_is_not_z(tmp_path):
    (tmp_path / "a.csv").write_text("Height,X,Y,Z\n7,1,2,3\n")
    assert read_scan(tmp_path / "a.csv").xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("by_wkt", [False, True])
def test_las_declares_its_units_and_withholds_points(tmp_path, by_wkt):
    cloud, known = laspy.create(point_format=2), laspy.vlrs.known
    record = known.WktCoordinateSystemVlr(
        'PROJCS["a",GEOGCS["b",UNIT["degree",0.0174]],UNIT["US survey foot",0.3048006096]]'
    )
    if not by_wkt:
        record = laspy.VLR(
            "LASF_Projection", 34735, "", struct.pack("<8H", 1, 1, 0, 1, 3076, 0, 1, 9003)
        )
    cloud.header.vlrs.append(record)
    cloud.header.scales = [0.001] * 3
    cloud.x, cloud.y, cloud.z = ROOM.xyz.T / 0.3048
    cloud.withheld = np.arange(len(ROOM.xyz)) < 20
    cloud.write(tmp_path / "a.las")
    detdata.write_labels(tmp_path / "a.json", detdata.Labels(np.ones((1, 7)), ("a",), units="ft"))
    assert read_scan(tmp_path / "a.las").units == "ft"
    np.testing.assert_allclose(place_scan(tmp_path / "a.las")[0].xyz, ROOM.xyz[20:], atol=0.03)


def test_feet_do_not_pass_for_metres():
    with pytest.raises(DataError, match="--units ft"):
        place_scan(Scan(ROOM.xyz / 0.3048))


def test_e57_as_the_standard_has_it(tmp_path):
    pye57 = pytest.importorskip("pye57")
    e57, path = pye57.libe57, tmp_path / "a.e57"
    with pye57.E57(str(path), mode="w") as file:
        image = file.image_file

        def record(**fields):
            node = e57.StructureNode(image)
            for name, value in fields.items():
                node.set(name, e57.FloatNode(image, value) if isinstance(value, float) else value)
            return node

        def add(columns, **more):
            prototype = record(**dict.fromkeys(columns, 0.0))
            points = e57.CompressedVectorNode(image, prototype, e57.VectorNode(image, True))
            file.data3d.append(record(points=points, **more))
            arrays, buffers = np.array(list(columns.values()), float), e57.VectorSourceDestBuffer()
            for name, values in zip(columns, arrays, strict=True):
                buffers.append(e57.SourceDestBuffer(image, name, values, len(values), True, True))
            writer = points.writer(buffers)
            writer.write(arrays.shape[1])
            writer.close()

        names = ["Red", "Green", "Blue"]
        limits = {
            f"color{n}{end}": v for n in names for end, v in [("Minimum", 0.0), ("Maximum", 1e3)]
        }
        spherical = {"sphericalRange": [2, 9], "sphericalAzimuth": [np.pi / 2] * 2}
        spherical |= {"sphericalElevation": [0, 0], "sphericalInvalidState": [0, 2]}
        add(
            spherical | {f"color{name}": [200, 0] for name in names},
            pose=record(translation=record(z=3.0, y=0.0, x=1.0)),
            colorLimits=record(**limits),
        )
        quarter_turn = record(x=0.0, y=0.0, z=0.5**0.5, w=0.5**0.5)
        add(
            {"cartesianX": [1], "cartesianY": [0], "cartesianZ": [0]},
            pose=record(rotation=quarter_turn),
        )
    scan = read_scan(path)
    np.testing.assert_allclose(scan.xyz, [[1, 2, 3], [0, 1, 0]], atol=1e-9)
    np.testing.assert_allclose(scan.rgb, [[0.2] * 3, [0.5] * 3], atol=1e-6)


@pytest.mark.parametrize("suffix", ["glb", "obj", "stl"])
def test_a_mesh_is_sampled_with_its_texture_and_transform(tmp_path, suffix):
    pixels = np.zeros((8, 8, 3), np.uint8)
    pixels[:4, :, 0] = pixels[4:, :, 2] = 255  # red above blue
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    visual = trimesh.visual.TextureVisuals(corners, image=Image.fromarray(pixels))
    wall = trimesh.Trimesh(np.pad(corners, [(0, 0), (0, 1)]), [[0, 1, 2], [0, 2, 3]], visual=visual)
    scene = trimesh.Scene()
    scene.add_geometry(wall, transform=trimesh.transformations.scale_and_translate(2, [5, 0, 0]))
    scene.export(tmp_path / f"a.{suffix}")

    scan = read_scan(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(
        np.percentile(scan.xyz, [1, 99], 0), [[5, 0, 0], [7, 2, 0]], atol=0.03
    )
    assert (scan.up, scan.units) == (("y", "m") if suffix == "glb" else (None, None))
    if suffix == "stl":
        assert scan.rgb is None
    else:
        np.testing.assert_array_equal(scan.rgb.argmax(1), np.where(scan.xyz[:, 1] > 1, 0, 2))


def test_an_archive_that_unpacks_to_too_much_is_refused_at_once(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", points=np.zeros((23_000_000, 3), "f"))
    with pytest.raises(DataError, match="would unpack"):
        read_scan(tmp_path / "a.npz")


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(["faces.ply", "padded.pcd"]), st.booleans())
def test_a_damaged_header_costs_no_memory(tmp_path, data, name, is_text):
    words = FILES[name].replace(b"\n", b" \n ").split(b" ")
    odd = [b"0", b"-1", b"50000000", b"199999999", b"9" * 30, b"list", b"", b"binary_compressed"]
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, 45))] = data.draw(st.sampled_from(odd))
    content = b" ".join(words).replace(b" \n ", b"\n")
    if is_text:
        content = content.replace(b"binary_little_endian", b"ascii").replace(
            b"binary\n", b"ascii\n"
        )
    (tmp_path / name).write_bytes(content)
    tracemalloc.start()
    try:
        assert np.isfinite(read_scan(tmp_path / name).xyz).all()
    except DataError as error:
        assert name in str(error)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 20e6
