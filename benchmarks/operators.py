"""The operators, the layer and the backbone. The two devices have other peers and targets."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.spatial import cKDTree

import issm
import pcbackbones
import pcserialize
from benchmarks import peers
from benchmarks.floors import floor_of
from benchmarks.inputs import SHAPES, cloud, layer_inputs, room, scan_inputs
from benchmarks.measure import Row, compare, forward, peak_megabytes, with_backward
from dest3d.config.hardware import products_in

GPU_BATCH = {"S": 8, "V": 1}


def in_tf32(work):
    """The peers' Triton kernels always multiply in TF32, so that is what is compared."""
    return work and products_in("tf32")(work)


def scan(device: str) -> Iterator[Row]:
    for shape, (M, K, H, P, _) in SHAPES.items():
        inputs = scan_inputs(GPU_BATCH[shape] if device == "cuda" else 1, M, K, H, P, device)
        ours, name = partial(issm.scan, *inputs), f"scan with backward, {shape}"
        both = partial(with_backward, inputs=inputs)
        if device == "cuda":
            yield compare(f"{name}, float32", both(ours))
            name, ours = f"{name}, tf32", in_tf32(both(ours))
            yield compare(name, ours, "issm_triton", both(peers.issm_triton(*inputs)), 0.1)
            for function in ("chunk_gla", "fused_recurrent_gla"):
                yield compare(name, ours, function, both(peers.fla(function, *inputs)), 0.5)
        else:
            matmul = partial(torch.matmul, torch.randn(M, K), torch.randn(K, H * P))
            yield compare(f"scan, {shape}", forward(ours), "one matmul", matmul, 3)
            yield compare(name, both(ours), "one matmul", matmul, 12)


def new_layer(M: int, K: int, H: int, P: int, hidden: int, device: str, batch: int = 1):
    """The layer's work, all that gets a gradient, and its inputs."""
    inputs = layer_inputs(batch, M, K, H * P, device)
    dest = issm.ISSMDecoderLayer(H * P, H, issm.LayerSettings(state_hidden=hidden))
    dest.to(device).eval()
    return partial(dest, *inputs), [*inputs[:2], *dest.parameters()], inputs


def layer(device: str) -> Iterator[Row]:
    yield from _layer_on_gpu(device) if device == "cuda" else _layer_on_cpu()
    ours, weights, _ = new_layer(*SHAPES["V"], device)
    kept = {}

    def note(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        ours()
    for weight in weights[2:]:
        kept.pop(weight.untyped_storage().data_ptr(), None)
    yield Row(
        "kept by a layer for backward, V", sum(kept.values()) / 1e6, None, "a limit", 300, 1, "MB"
    )


def _layer_on_cpu() -> Iterator[Row]:
    (_, _, H, P, hidden), against = SHAPES["S"], "torch's decoder layer"
    ours, wanted, (scene, states, *_) = new_layer(*SHAPES["S"], "cpu")
    transformer = torch.nn.TransformerDecoderLayer(H * P, H, hidden, batch_first=True).eval()
    theirs = peers.with_our_linears(partial(transformer, states, scene))
    plain = issm.use_kernel("reference")(ours)
    yield compare("DEST layer, S", forward(ours), against, forward(theirs), 2.5)
    yield compare("DEST layer, S", forward(ours), "its plain reference", forward(plain), 0.1)
    theirs = with_backward(theirs, [scene, states, *transformer.parameters()])
    yield compare("DEST layer with backward, S", with_backward(ours, wanted), against, theirs, 3)


def _layer_on_gpu(device: str) -> Iterator[Row]:
    for shape, (M, K, H, P, hidden) in SHAPES.items():
        ours, wanted, inputs = new_layer(M, K, H, P, hidden, device, GPU_BATCH[shape])
        module, theirs = peers.dest3d_layer(H, hidden, *inputs)
        theirs = module and in_tf32(with_backward(theirs, [*inputs[:2], *module.parameters()]))
        name, ours = f"DEST layer with backward, {shape}, tf32", with_backward(ours, wanted)
        row = compare(name, in_tf32(ours), "DEST3D's layer", theirs, 0.1)
        yield row
        memory = row.other and peak_megabytes(theirs)
        yield Row(f"{name}: memory", row.megabytes, None, row.against, memory, 0.2, "MB")


def points(device: str) -> Iterator[Row]:
    given, names = cloud(40_000, device), ("farthest 2,048 of 40,000", "ball query, 2,048 of 0.2 m")
    sample = partial(pcbackbones.farthest_point_sample, given, 2048, skip_origin=True)
    centers = given[:, sample()[0]]
    query = partial(pcbackbones.ball_query, centers, given, 0.2, 64)
    if device == "cuda":
        for name, ours, target in zip(names, (sample, query), (0.25, 0.5), strict=True):
            theirs = peers.on_backend("pointnet2-ops", ours)
            yield compare(name, ours, "pointnet2-ops", theirs, target)
        return

    def tree():
        cKDTree(array).query_ball_point(centers[0].numpy(), 0.2, workers=torch.get_num_threads())

    array, fpsample = given[0].numpy(), peers.peer("fpsample")
    theirs = fpsample and partial(fpsample.bucket_fps_kdline_sampling, array, 2048, h=7)
    yield compare(names[0], sample, "fpsample's buckets", theirs, 0.5)
    yield compare(names[1], query, "SciPy's cKDTree", tree, 0.2)


def hilbert(device: str) -> Iterator[Row]:
    cells = np.random.default_rng(0).integers(1024, size=(100_000, 3))
    name = "Hilbert codes, 100,000 of 10 bits"
    if device == "cuda":
        yield compare(name, partial(pcserialize.hilbert_encode, torch.tensor(cells).to(device), 10))
        return
    module, axes = peers.peer("hilbertsfc"), np.ascontiguousarray(cells.T)
    theirs = module and partial(module.hilbert_encode_3d, *axes, nbits=10)
    yield compare(name, partial(pcserialize.hilbert_encode, cells, 10), "HilbertSFC", theirs, 0.5)


def sparse(device: str) -> Iterator[Row]:
    scene, backbone = room(100_000), pcbackbones.SparseResNet(3).to(device)
    clouds = [torch.from_numpy(np.hstack([scene.xyz, scene.rgb])).to(device)]
    if device == "cuda":
        counts = partial(pcbackbones.count_voxels, clouds[0], backbone.settings)
        module, work = peers.spconv_resnet(clouds[0], backbone.settings)
        for precision in ("float32", "bf16"):
            cast = torch.autocast(device, torch.bfloat16, precision == "bf16")
            own = cast(lambda: backbone.voxel_features(clouds, counts())[0])
            ours = with_backward(own, list(backbone.parameters()))
            theirs = module and with_backward(cast(work), list(module.parameters()))
            name = f"sparse backbone with backward, {precision}"
            yield compare(name, ours, "spconv-triton", theirs, 0.5)
        return
    ours = forward(partial(backbone.eval(), clouds))
    yield compare("sparse backbone", ours, "its multiply-adds", floor_of(ours), 1.5)

    voxels, _ = pcbackbones.voxelize(list(cloud(150_000, device)), 0.03)
    features, conv = torch.randn(len(voxels), 64), pcbackbones.SparseConv(64, 64)
    ours = forward(lambda: conv(features, pcbackbones.Voxels(voxels.keys).same_map))
    name = f"sparse 64 to 64 with its map, {len(voxels):,} voxels"
    yield compare(name, ours, "spconv", forward(peers.spconv_layer(features, voxels)), 0.5)
