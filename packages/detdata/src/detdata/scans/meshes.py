"""OBJ, glTF and STL meshes, as points drawn from their surfaces."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from detdata.files import DataError
from detdata.records import Floats
from detdata.scans import declared_frame
from detdata.scans.columns import Columns

_SPACING = 0.015
"""Metres between the points, if the mesh is in metres."""
_FEWEST, _MOST = 100_000, 4_000_000
_GREY = 0.5


def read_mesh(path: Path) -> Columns:
    """The vertices of a simplified mesh are no scan: a wall may have only four."""
    scene = trimesh.load_scene(path, path.suffix[1:].lower(), process=False)
    placed = [scene.graph[node] for node in scene.graph.nodes_geometry]
    parts = [(scene.geometry[name], matrix) for matrix, name in placed]
    meshes = [(m, matrix) for m, matrix in parts if isinstance(m, trimesh.Trimesh) and len(m.faces)]
    drawn = _drawn(meshes) if meshes else [_vertices(*part) for part in parts]
    if not drawn:
        raise DataError(f"{path} holds no surface. Export the scan again")
    colour = None
    if any(own.colour is not None for own in drawn):
        greys = (np.full(own.xyz.shape, _GREY) for own in drawn)
        colour = np.concatenate(
            [g if own.colour is None else own.colour for own, g in zip(drawn, greys, strict=True)]
        )
    up, units = declared_frame(path)
    return Columns(np.concatenate([own.xyz for own in drawn]), colour, units=units, up=up)


def _vertices(cloud: Any, matrix: Floats) -> Columns:
    colours = np.asarray(getattr(cloud, "colors", ()))
    has_colour = len(colours) == len(cloud.vertices)
    xyz = trimesh.transform_points(cloud.vertices, matrix)
    return Columns(xyz, colours[:, :3] / 255 if has_colour else None)


def _drawn(meshes: list[tuple[Any, Floats]]) -> list[Columns]:
    corners = [trimesh.transform_points(m.vertices, matrix)[m.faces] for m, matrix in meshes]
    areas = [np.nan_to_num(trimesh.triangles.area(own)) for own in corners]
    total, rng, drawn = sum(map(np.sum, areas)), np.random.default_rng(0), []
    if total == 0:
        return []
    density = np.clip(total / _SPACING**2, _FEWEST, _MOST) / total
    for (mesh, _), triangles, own in zip(meshes, corners, areas, strict=True):
        counts = (own * density + rng.random(len(own))).astype(int)
        faces = rng.permutation(np.repeat(np.arange(len(own)), counts))
        weights = rng.dirichlet(np.ones(3), len(faces))
        colour = _colour(mesh.visual, mesh.faces[faces], faces, weights)
        drawn.append(Columns(_blend(triangles[faces], weights), colour))
    return drawn


def _blend(corners: Floats, weights: Floats) -> Floats:
    return np.einsum("nc,ncv->nv", weights, corners)


def _colour(visual: Any, vertices: Any, faces: Any, weights: Floats) -> Floats | None:
    """(N, 3) from 0 to 1: the texture's, or else that of the vertices, faces or material."""
    if visual.kind == "vertex":
        return _blend(visual.vertex_colors[vertices, :3] / 255, weights)
    if visual.kind == "face":
        return visual.face_colors[faces, :3] / 255
    if visual.kind != "texture":
        return None
    material = visual.material
    image = getattr(material, "baseColorTexture", None) or getattr(material, "image", None)
    if image is not None and visual.uv is not None and image.size != (2, 2):  # trimesh's stand-in
        pixels = np.asarray(image.convert("RGB"))[::-1]
        u, v = (_blend(visual.uv[vertices], weights) % 1 * image.size).astype(int).T
        return pixels[v % image.height, u % image.width] / 255
    if "color" in visual.vertex_attributes:
        by_vertex = trimesh.visual.to_rgba(visual.vertex_attributes["color"])
        return _blend(by_vertex[vertices, :3] / 255, weights)
    if visual.uv is not None:  # its texture is missing, and the material is only a tint
        return None
    return np.tile(material.main_color[:3] / 255, (len(faces), 1))
