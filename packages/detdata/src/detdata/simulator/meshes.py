"""Furniture meshes from Sweet Home 3D's libraries, as points on their surfaces."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detdata.files import DataError, reading, replacing, require_format
from detdata.records import Floats

FORMAT_VERSION = 1
SPACING = 0.022
"""Metres between a mesh's points, at its own size."""
MATERIALS = 4
"""A mesh's materials are numbered by area. The smallest ones share the last number."""

_CATALOGUE = "PluginFurnitureCatalog.properties"
_INDOORS = "Bathroom|Bedroom|Kitchen|Lights|Living room|Miscellaneous|Office"
_ROLES = {
    "": "rug|carpet|mat$|tatami|railing|street|park |post|chimney|container|fence|ceiling|hanging l"
    "|pendant|chandelier|fluoresc|track l|contemporary|curtain|blind|shower (stall|door)|opened"
    "|corner bath|mezzanine|cooktop|induction|technical|class seat|ryokan|high chair|frame |mower"
    "|crib|baby bed|wheelchair|changing|dressing|tennis bat|lower corner|upper corner|screen$",
    "toilet": "toilets unit",
    "basin": "washbasin|^basin|lavatory",
    "bathtub": "^bath$|island bath",
    "refrigerator": "fridge|refrigerator",
    "nightstand": "bedside|dresser|^chest$|television cabinet|tv stand",
    "bin": "trash ?can|dustbin|recycling bin",
    "radiator": "radiator",
    "other furniture": "piano$|table tennis|pool table|football table|clothes (rack|horse)",
    "seat": "ottoman|puff|piano bench|^bench$",
    "stool": "stool|bar chair",
    "corner sofa": "corner sofa",
    "sofa": "sofa|couch",
    "armchair": "armchair",
    "chair": "chair",
    "bed": r"\bbed$",
    "lamp": "lamp|lantern",
    "desk": "desk",
    "table": r"\btable\b(?! fan)",
    "bookcase": "bookcase|^shelves|vertical shelves",
    "cabinet": "wardrobe|cupboard|filing|high cabinet|drawers cabinet|lower cabinet|locker",
    "appliance": "washing machine|dryer|^cooker|stove|freezer|water cooler",
    "garment": "^(dress|short|trousers|jacket|skirt|suit|hanging clothes|towel|towel rack)$",
    "fixture": "urinal|hood|heater|boiler|dispenser|extinguisher|internal unit|wall flat|dart",
    "plant": "plant|ficus|bamboo|yucca|spathi|tree|cactus|orchid|tulip|flowers|lily",
}
"""A mesh has the first role whose pattern its name matches. The first is for those left out."""
_LARGEST_THING = 2.0
_SMALLEST_THING = 0.1


class Mesh(NamedTuple):
    """It stands on z = 0 around the origin, with its back towards +y."""

    size: Floats
    """(3,), metres."""
    points: NDArray[np.int8]
    """(n, 7): position within the bounds and normal, each from -127 to 127; and the material."""


Library = dict[str, list[Mesh]]
"""By role. A mesh without another role is a "small thing" or a "large thing"."""


@cache
def open_meshes(path: Path) -> Library:
    """Read a folder of .sh3f libraries, which takes a minute, or the file of `pack_meshes`."""
    library = defaultdict(list)
    for role, mesh in _from_folder(path) if path.is_dir() else _from_pack(path):
        library[role].append(mesh)
    if not library:
        raise DataError(
            f"{path} holds no .sh3f library of furniture. On Debian, install "
            "sweethome3d-furniture and give /usr/share/sweethome3d/furniture"
        )
    return dict(library)


def pack_meshes(folder: Path, path: Path) -> None:
    """Write a folder's meshes as one small NPZ file, which opens at once."""
    listed = [(role, mesh) for role, meshes in open_meshes(folder).items() for mesh in meshes]
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(
            file,
            format=FORMAT_VERSION,
            roles=[role for role, _ in listed],
            sizes=[mesh.size for _, mesh in listed],
            counts=[len(mesh.points) for _, mesh in listed],
            columns=np.concatenate([mesh.points for _, mesh in listed]).T.copy(),
        )


def _from_pack(path: Path) -> list[tuple[str, Mesh]]:
    with reading(path, "pack of meshes"), np.load(path) as pack:
        require_format(path, int(pack["format"]), FORMAT_VERSION, "detdata")
        rows = pack["columns"].astype(np.int8).reshape(7, -1).T.copy()
        points = np.split(rows, pack["counts"].cumsum()[:-1])
        return list(zip(pack["roles"].tolist(), map(Mesh, pack["sizes"], points), strict=True))


def _from_folder(folder: Path) -> Iterator[tuple[str, Mesh]]:
    for path in sorted(folder.glob("*.sh3f")):
        with reading(path, "Sweet Home 3D library"), zipfile.ZipFile(path) as archive:
            entries: dict[str, dict[str, str]] = defaultdict(dict)
            catalogue = archive.read(_CATALOGUE).decode("latin-1")
            for key, number, value in re.findall(r"^(\w+)#(\d+)\s*=(.*)", catalogue, re.MULTILINE):
                entries[number][key] = value.strip()
            for entry in entries.values():
                size = np.array([float(entry[side]) for side in ("width", "depth", "height")]) / 100
                role = _role(entry["name"].lower(), entry["category"], size)
                if role and entry["model"].endswith(".obj"):
                    turn = entry.get("modelRotation", "1 0 0 0 1 0 0 0 1").split()
                    model = archive.read(entry["model"].lstrip("/"))
                    yield role, _sampled(model, np.array(turn, float).reshape(3, 3), size)


def _role(name: str, category: str, size: Floats) -> str:
    role = next((role for role, pattern in _ROLES.items() if re.search(pattern, name)), None)
    if not re.fullmatch(_INDOORS, category):
        return role if role == "bin" else ""
    if role == "armchair" and category == "Office":
        return "chair"
    if role is None and _SMALLEST_THING < size.max() < _LARGEST_THING:
        return "small thing" if size.max() < 0.55 else "large thing"
    return role or ""


def _sampled(model: bytes, turn: Floats, size: Floats) -> Mesh:
    """The catalogue's size overrides the file's. A model has y up, and faces +z."""
    import trimesh

    scene = trimesh.load_scene(io.BytesIO(model), "obj", skip_materials=True, process=False)
    groups = [mesh for mesh in scene.geometry.values() if isinstance(mesh, trimesh.Trimesh)]
    groups.sort(key=lambda mesh: -mesh.area)
    materials = np.repeat(np.arange(len(groups)), [len(mesh.faces) for mesh in groups])
    upright = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) @ turn
    corners = np.concatenate([mesh.triangles for mesh in groups]) @ upright.T
    low, high = corners.min((0, 1)), corners.max((0, 1))
    corners = ((corners - low) / np.maximum(high - low, 1e-9) - 0.5) * size
    whole = trimesh.Trimesh(**trimesh.triangles.to_kwargs(corners), process=False)

    xyz, faces = trimesh.sample.sample_surface(whole, int(3 * whole.area / SPACING**2) + 9, seed=0)
    normals = whole.face_normals[faces]
    # One point to a cell and side, so that both sides of a thin board remain.
    sides = np.argmax(np.hstack([normals, -normals]), 1)
    keys = np.floor((xyz + size) / SPACING).astype(int) @ [1 << 36, 1 << 20, 1 << 4] + sides
    kept = np.unique(keys, return_index=True)[1]
    columns = [254 * xyz / size, 127 * normals, materials[faces, None].clip(max=MATERIALS - 1)]
    return Mesh(size, np.hstack(columns)[kept].round().astype(np.int8))
