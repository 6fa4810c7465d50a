"""Other people's code, given our inputs. Each function returns None if its peer is absent."""

import sys
from importlib import import_module
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import issm
import pcbackbones
from benchmarks.measure import Work
from pcbackbones.linear import linear


def peer(name: str):
    try:
        return import_module(name)
    except Exception as error:  # compiled extensions fail in many ways
        print(f"{name} is absent: {error!r}", file=sys.stderr)
        return None


def issm_triton(x, dt, A, B, C, h0) -> Work | None:
    module, K = peer("issm_triton.issm_combined"), h0.shape[-1]

    def run():
        gates = dt, A[:, None].repeat(1, K), B[:, :, None], C[:, :, None]
        options = {"initial_states": h0, "return_final_states": True}
        return module.ISSM_chunk_scan_combined(x, *gates, chunk_size=K, **options)

    return module and run


def fla(function: str, x, dt, A, B, C, h0) -> Work | None:
    module = peer("fla.ops.gla")

    def run():
        query, key = C[:, :, None].expand_as(dt).contiguous(), dt * B[:, :, None]
        options = {"scale": 1.0, "initial_state": h0.mT.contiguous(), "output_final_state": True}
        return getattr(module, function)(query, key, x, dt * A[:, None], **options)

    return module and run


def dest3d_layer(heads: int, hidden: int, scene, states, points, boxes):
    """The layer of OpenSpaceAI/DEST3D, and its work. It runs only on a GPU."""
    module, (_, K, width) = peer("models.dest_module"), states.shape
    if module is None:
        return None, None

    class Embedding(issm.blocks.PositionEmbedding):
        def forward(self, input):
            return super().forward(input).mT

    embeddings = {"self_posembed": Embedding(6, width), "issm_posembed": Embedding(3, width)}
    layer = module.ISSMDecoderLayer(
        width, heads, hidden, num_proposal=K, use_biscan=True, **embeddings
    )
    layer.to(scene.device).eval()
    return layer, lambda: layer(states.mT, scene.mT, boxes[..., :6], points)


def with_our_linears(work: Work) -> Work:
    """Every Linear in it runs as ours do, but for those in torch's fused self-attention."""

    def run():
        plain = SimpleNamespace(linear=F.linear, conv2d=F.conv2d)  # for `linear` to fall back on
        with patch("pcbackbones.linear.F", plain), patch.object(F, "linear", linear):
            return work()

    return run


def on_backend(name: str, work: Work) -> Work | None:
    module = peer(f"pcbackbones.backends.on_{name.replace('-', '_')}")
    return module and pcbackbones.use_backend(name)(work)


def spconv_layer(features: Tensor, voxels: pcbackbones.Voxels) -> Work | None:
    spconv, core = peer("spconv.pytorch"), peer("spconv.core")
    if spconv is None:
        return None
    cells, width = voxels.cells - voxels.cells.amin(0), features.shape[1]
    indices, shape = torch.column_stack([voxels.scenes, cells]).int(), (cells.amax(0) + 1).tolist()
    conv = spconv.SubMConv3d(width, width, 3, bias=False, algo=core.ConvAlgo.Native)
    return lambda: conv(spconv.SparseConvTensor(features, indices, shape, 1))


def spconv_resnet(cloud: Tensor, settings: pcbackbones.SparseResNetSettings):
    """The sparse backbone on spconv-triton, and its work.

    Its strided kernels are 2x2x2, since at 3x3x3 it would make more voxels than we do.
    """
    spconv = peer("spconv_triton.pytorch")
    if spconv is None:
        return None, None

    def normed(conv, *activation):
        return spconv.SparseSequential(conv, nn.BatchNorm1d(conv.out_channels), *activation)

    def same(inputs, outputs, level, *activation):
        conv = spconv.SubMConv3d(inputs, outputs, 3, bias=False, indice_key=f"same{level}")
        return normed(conv, *activation)

    def down(inputs, outputs, level):
        conv = spconv.SparseConv3d(inputs, outputs, 2, 2, bias=False, indice_key=f"down{level}")
        return normed(conv, nn.ReLU())

    def up(inputs, outputs, level):
        conv = spconv.SparseInverseConv3d(inputs, outputs, 2, f"down{level + 1}", bias=False)
        return spconv.SparseSequential(
            normed(conv, nn.ELU()), same(outputs, outputs, level, nn.ELU())
        )

    widths, stages = settings.widths, nn.ModuleList()
    for level, (width, blocks) in enumerate(zip(widths, settings.blocks, strict=True)):
        first = [down(widths[max(0, level - 1)], width, level), same(width, width, level)]
        rest = [
            spconv.SparseSequential(same(width, width, level, nn.ReLU()), same(width, width, level))
            for _ in range(blocks - 1)
        ]
        stages.append(nn.ModuleList([spconv.SparseSequential(*first), *rest]))
    ups = nn.ModuleList(up(widths[n + 1], widths[n], n) for n in range(len(widths) - 1))
    stem, out = (
        down(cloud.shape[1] - 3, widths[0], -1),
        same(widths[0], settings.width, 0, nn.ELU()),
    )

    def run():
        voxels, rows = pcbackbones.voxelize([cloud], settings.voxel)
        cells = voxels.cells - (voxels.cells.amin(0) & -64)
        indices, shape = torch.column_stack([voxels.scenes, cells]).int(), (cells.amax(0) | 63) + 1
        x, pyramid = stem(spconv.SparseConvTensor(cloud[rows, 3:], indices, shape.tolist(), 1)), []
        for first, *rest in stages:
            x = first(x)
            for block in rest:
                x = x.replace_feature((block(x).features + x.features).relu())
            pyramid.append(x)
        for level in reversed(range(len(ups))):
            x = ups[level](x)
            x = x.replace_feature(x.features + pyramid[level].features)
        return out(x).features

    return nn.ModuleList([stem, stages, ups, out]).to(cloud.device), run


def votenet_evaluator(scenes) -> Work | None:
    """The steps of facebookresearch/votenet's evaluation, from its utils folder, in one process."""
    spatial, nms, scoring, geometry = map(peer, ("scipy.spatial", "nms", "eval_det", "box_util"))

    def corners(box):  # in its camera's axes
        return geometry.get_3d_box(box[3:6], -box[6], [box[0], -box[2], box[1]])

    def run():
        found, truth = {}, {}
        for index, (proposals, points, boxes, labels) in enumerate(scenes):
            (guesses, objectness, classes), seen = (p.numpy() for p in proposals), points.numpy()
            seen, hulls = seen[:, [0, 2, 1]] * [1, -1, 1], np.array(list(map(corners, guesses)))
            counts = np.array([(spatial.Delaunay(h).find_simplex(seen) >= 0).sum() for h in hulls])
            table = np.column_stack([hulls.min(1), hulls.max(1), objectness, classes.argmax(1)])
            kept = np.flatnonzero(counts >= 5)[nms.nms_3d_faster_samecls(table[counts >= 5], 0.25)]
            scores = classes * objectness[:, None]
            found[index] = [(c, hulls[k], s) for k in kept for c, s in enumerate(scores[k])]
            truth[index] = list(zip(labels.tolist(), map(corners, boxes.numpy()), strict=True))
        for threshold in (0.25, 0.5):
            scoring.eval_det(found, truth, threshold, get_iou_func=scoring.get_iou_obb)

    return scoring and nms and geometry and run
