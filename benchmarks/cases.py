"""What is timed, on generated rooms."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from scipy.spatial import cKDTree

import detdata
import issm
import pcbackbones
import pcserialize
from benchmarks.detectors import detector
from benchmarks.measure import Case, forward, with_backward

# Scene points, states, heads, channels a head, and the states' hidden width.
SHAPES = {"S": (1024, 256, 8, 36, 2048), "V": (4096, 1024, 4, 64, 256)}


def room(points: int) -> torch.Tensor:
    return torch.from_numpy(detdata.generate_room(7, detdata.RoomSettings(points=points)).xyz)


def peer(name: str):
    return import_module(name) if find_spec(name) else None


def scan(shape: str) -> Iterator[Case]:
    M, K, H, P, _ = SHAPES[shape]
    inputs = torch.randn(1, M, H, P), 0.1 * torch.rand(1, M, H, K), -1 - torch.rand(H)
    inputs += torch.randn(1, M, K), torch.randn(1, M, K), torch.randn(1, H, P, K)
    inputs = [tensor.requires_grad_() for tensor in inputs]
    left, right = torch.randn(M, K), torch.randn(K, H * P)
    floor = "one matmul", lambda: left @ right
    yield Case(f"scan, {shape}", forward(lambda: issm.scan(*inputs)), *floor, 3)
    yield Case(
        f"scan with backward, {shape}", with_backward(lambda: issm.scan(*inputs)), *floor, 12
    )


def layer() -> Iterator[Case]:
    M, K, H, P, hidden = SHAPES["S"]
    cloud = room(40_000)[None]
    points = cloud[:, pcbackbones.farthest_point_sample(cloud, M)[0]]
    boxes = torch.cat([points[:, :K], 0.3 + torch.rand(1, K, 3), 3 * torch.rand(1, K, 1)], -1)
    points = pcserialize.serialize(points, 0.02).apply(points)
    scene, states = (torch.randn(1, rows, H * P, requires_grad=True) for rows in (M, K))
    dest = issm.ISSMDecoderLayer(H * P, H, issm.LayerSettings(state_hidden=hidden)).eval()
    transformer = torch.nn.TransformerDecoderLayer(H * P, H, hidden, batch_first=True).eval()

    def ours():
        return dest(scene, states, points, boxes)

    plain = issm.use_kernel("reference")(ours)
    for words, wrap, most in (("", forward, 2.5), (" with backward", with_backward, 3)):
        name = f"DEST layer{words}, S"
        yield Case(name, wrap(ours), "its plain reference", wrap(plain), 0.1)
        yield Case(
            name,
            wrap(ours),
            "torch's decoder layer",
            wrap(lambda: transformer(states, scene)),
            most,
        )


def points() -> Iterator[Case]:
    cloud, fpsample = room(40_000)[None], peer("fpsample")
    array = cloud[0].numpy()
    yield Case(
        "farthest 2,048 of 40,000",
        lambda: pcbackbones.farthest_point_sample(cloud, 2048),
        "fpsample's buckets",
        fpsample and (lambda: fpsample.bucket_fps_kdline_sampling(array, 2048, h=7)),
        0.5,
    )
    centers = cloud[:, pcbackbones.farthest_point_sample(cloud, 2048)[0]]
    threads = torch.get_num_threads()
    yield Case(
        "ball query, 2,048 of 0.2 m",
        lambda: pcbackbones.ball_query(centers, cloud, 0.2, 64),
        "SciPy's cKDTree",
        lambda: cKDTree(array).query_ball_point(centers[0].numpy(), 0.2, workers=threads),
        0.2,
    )


def hilbert() -> Iterator[Case]:
    cells, theirs = np.random.default_rng(0).integers(1024, size=(100_000, 3)), peer("hilbertsfc")
    axes = np.ascontiguousarray(cells.T)
    yield Case(
        "Hilbert codes, 100,000 of 10 bits",
        lambda: pcserialize.hilbert_encode(cells, 10),
        "HilbertSFC",
        theirs and (lambda: theirs.hilbert_encode_3d(*axes, nbits=10)),
        0.5,
    )


def convolution() -> Iterator[Case]:
    voxels, _ = pcbackbones.voxelize([room(150_000)], 0.03)
    features, ours = torch.randn(len(voxels), 64), pcbackbones.SparseConv(64, 64)
    theirs = None
    if peer("spconv"):
        from spconv import core
        from spconv import pytorch as spconv

        cells = voxels.cells - voxels.cells.amin(0)
        indices = torch.column_stack([voxels.scenes, cells]).int()
        conv = spconv.SubMConv3d(64, 64, 3, bias=False, algo=core.ConvAlgo.Native)

        def theirs():
            return conv(spconv.SparseConvTensor(features, indices, (cells.amax(0) + 1).tolist(), 1))

    yield Case(
        f"sparse 64 to 64 with its map, {len(voxels):,} voxels",
        forward(lambda: ours(features, pcbackbones.Voxels(voxels.keys).same_map)),
        "spconv",
        theirs and forward(theirs),
        0.5,
    )


def all_cases() -> Iterator[Case]:
    torch.manual_seed(0)
    for group in (*map(scan, SHAPES), layer(), points(), hilbert(), convolution()):
        yield from group
    for preset in ("dest_vdetr", "dest_groupfree_s", "3detr_m"):
        yield from detector(preset)
