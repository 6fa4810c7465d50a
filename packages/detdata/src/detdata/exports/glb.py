"""Binary glTF: a node a box."""

import numpy as np
import trimesh

from detdata.exports.solids import solids
from detdata.records import Labels

_OPACITY = 110


def encode(labels: Labels, name: str) -> bytes:
    """Vertices are float32, so each box's place is in its node's matrix, which keeps all digits."""
    scene = trimesh.Scene(metadata={"units": labels.units or "m", "up": labels.up or "z"})
    for solid in solids(labels):
        mesh = trimesh.creation.box(solid.size)
        mesh.metadata = {"label": solid.label, "score": solid.score}
        material = trimesh.visual.material.PBRMaterial(
            solid.label,
            baseColorFactor=np.array([*solid.colour, _OPACITY], np.uint8),
            metallicFactor=0.0,
            alphaMode="BLEND",
        )
        mesh.visual = trimesh.visual.TextureVisuals(material=material)
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = solid.axes.T, solid.centre
        scene.add_geometry(mesh, solid.name, solid.name, transform=matrix)
    return trimesh.exchange.gltf.export_glb(scene)
