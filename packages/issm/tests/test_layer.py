import re
from dataclasses import replace

import pytest
import torch

import issm
from issm.linear import Linear
from issm.ops.spatial_scan.reference import delay

RELEASED_NAMES = {
    r"in_proj_key\.0": "scene_in.0",
    r"in_proj_key\.1": "scene_in.1.rows",
    "self_attn": "state_attention.attention",
    "norm_scan_query": "state_attention.norm",
    "norm_scan_key": "scene_norm",
    "spatial_dist.cpb_mlps": "ibs.table.mlp",
    r"ISSM_scan\.D$": "ibs.directions.scanners.0.skip",
    "ISSM_scan.(dt_|A_log|bc_)": r"ibs.directions.scanners.0.\1",
    "ISSM_scan.key_conv.dwconv": "ibs.directions.convs.0",
    "ISSM_scan.key_conv_back.dwconv": "ibs.directions.convs.1",
    "ISSM_scan.key_proj": "ibs.scene_in",
    "ISSM_scan.query_proj": "ibs.state_in",
    "ISSM_scan.(key|query)_norm": r"ibs.<\1>_out.0",
    "ISSM_scan.out_(key|query)_proj": r"ibs.<\1>_out.1",
    "norm_ffn_(key|query)": r"<\1>_ffn.norm",
    "norm_out_(key|query)": r"<\1>_ffn.out_norm.rows",
    "mlp_(key|query).fc1": r"<\1>_ffn.expand",
    "mlp_(key|query).fc2": r"<\1>_ffn.project",
    "mlp_key.dwconv": "scene_ffn.conv",
    "self_posembed.position_embedding_head": "box_embedding",
    "issm_posembed.position_embedding_head": "point_embedding",
    r"embedding\.1": "embedding.1.rows",
    "<key>": "scene",
    "<query>": "state",
}


@pytest.fixture
def released_layer(golden_weights):
    layer = issm.ISSMDecoderLayer(72, 2, issm.LayerSettings(state_hidden=96)).eval()
    state = {"ibs.directions.scanners.0.log_alpha": layer.ibs.directions.scanners[0].log_alpha}
    for name, value in golden_weights("dest_layer").items():
        for pattern, ours in RELEASED_NAMES.items():
            name = re.sub(pattern, ours, name)
        value = value.squeeze(2) if value.ndim == 3 else value
        if "expand" in name:
            state[name], state[name.replace("expand", "gate")] = value.chunk(2)
        elif "relative_coords_table" not in name:
            state[name] = value
    layer.load_state_dict(state)
    return layer


@pytest.mark.golden
def test_dest_layer_golden(golden, released_layer, kernel, assert_near):
    case = {k: v.to(kernel.device) for k, v in golden("dest_layer").items()}
    layer, points = released_layer.to(kernel.device), case["points"]
    boxes = torch.nn.functional.pad(case["boxes"], (0, 1))
    scene, states = case["scene_in"].requires_grad_(), case["state_in"].requires_grad_()
    with issm.use_kernel(kernel.name):
        outputs = layer(scene, states, points, boxes)
        correlation = issm.vertex_lookup(points[:, :24], boxes, layer.ibs.table()[None])
    torch.autograd.backward(outputs, [case["scene_out_grad"], case["state_out_grad"]])

    found = {
        "scene_out": outputs[0],
        "state_out": outputs[1],
        "correlation": correlation.permute(0, 3, 2, 1),
        "delay": delay(points, boxes, 15.0),
        "scene_in_grad": scene.grad,
        "state_in_grad": states.grad,
        "table_mlp_grad": layer.ibs.table.mlp[2].weight.grad,
        "a_log_grad": layer.ibs.directions.scanners[0].A_log.grad,
    }
    for name, value in found.items():
        assert_near(value, case[name], 1e-3 if name == "a_log_grad" else 1e-4, name)


def test_the_published_layer_has_its_parameter_count():
    layer = issm.ISSMDecoderLayer(288, 8)
    assert sum(parameter.numel() for parameter in layer.parameters()) == 3_042_392 + 1


SMALL = issm.DecoderSettings(layers=3, heads=2, layer=issm.LayerSettings(state_hidden=24))


def inputs(batch=2, M=50, K=5):
    torch.manual_seed(0)
    boxes = torch.rand(batch, K, 7) * torch.tensor([4, 4, 2, 1, 1, 1, 6])
    return torch.randn(batch, M, 16), torch.randn(batch, K, 16), 4 * torch.rand(batch, M, 3), boxes


def test_the_decoder_does_not_care_how_points_are_listed_or_batched():
    decoder = issm.ISSMDecoder(16, SMALL).eval()
    scene, states, points, boxes = inputs()
    shuffle = torch.randperm(50)
    both = decoder(scene, states, points, boxes)
    alone = decoder(scene[1:, shuffle], states[1:], points[1:, shuffle], boxes[1:])
    assert (len(both.states), len(both.scenes)) == (3, 2)
    torch.testing.assert_close(alone.states[-1], both.states[-1][1:], atol=1e-4, rtol=0)
    torch.testing.assert_close(alone.scenes[-1], both.scenes[-1][1:, shuffle], atol=1e-4, rtol=0)


def test_refined_boxes_reach_the_next_layer_only():
    decoder, given = issm.ISSMDecoder(16, SMALL).eval(), inputs()
    fixed, moved = decoder(*given), decoder(*given, refine=lambda index, states: given[3] + 1)
    assert torch.equal(fixed.states[0], moved.states[0])
    assert not torch.allclose(fixed.states[1], moved.states[1])


VARIANTS = [{}, {"scan": "mamba2"}, {"gates": ("features",)}, {"scan_conv": 4, "ffn_conv": 0}]
VARIANTS += [{"directions": name} for name in ("independent", "channel_flip", "forward")]


def padded(scene, states, points, boxes, mask):
    scene, points = (rows.where(mask[..., None], torch.nan) for rows in (scene, points))
    return scene, states, points, boxes


@pytest.mark.parametrize("change", [*VARIANTS, {"gates": ("correlation",)}, None], ids=str)
@torch.no_grad()
def test_with_a_mask_each_cloud_gives_what_it_gives_alone(change, assert_near):
    layer = replace(SMALL.layer, **change or {})
    settings = replace(SMALL, layer=layer, orders=() if change is None else SMALL.orders)
    decoder, given = issm.ISSMDecoder(16, settings, states=5).eval(), inputs(batch=3)
    mask = torch.stack([torch.randperm(50) < count for count in (50, 31, 1)])
    together = decoder(*padded(*given, mask), mask=mask)
    for row, real in enumerate(mask):
        scene, states, points, boxes = (part[row, None] for part in given)
        alone = decoder(scene[:, real], states, points[:, real], boxes)
        assert_near(together.states[-1][row], alone.states[-1][0], 1e-5)
        assert_near(together.scenes[-1][row, real], alone.scenes[-1][0], 1e-5)
    assert not together.scenes[-1][~mask].any()


def test_padding_changes_no_gradient_or_statistic_in_training(kernel, assert_near):
    settings = issm.LayerSettings(state_hidden=24, dropout=0, drop_path=0)
    given = [part.to(kernel.device) for part in inputs(batch=1, M=9)]
    mask = torch.arange(9, device=kernel.device)[None] < 6
    trimmed = given[0][:, :6], given[1], given[2][:, :6], given[3]
    results = []
    for arguments in (*padded(*given, mask), mask), trimmed:
        torch.manual_seed(0)
        layer = issm.ISSMDecoderLayer(16, 2, settings).to(kernel.device)
        with issm.use_kernel(kernel.name):
            sum(part.pow(3).sum() for part in layer(*arguments)).backward()
        gradients = [parameter.grad for parameter in layer.parameters()]
        results.append(
            [torch.cat([t.flatten() for t in ts]) for ts in (gradients, layer.buffers())]
        )
    for pair in zip(*results, strict=True):
        assert_near(*pair, 1e-4)


def test_a_masked_decoder_compiles_to_one_graph_in_training(assert_near):
    layer = replace(SMALL.layer, dropout=0, drop_path=0)
    decoder = issm.ISSMDecoder(16, replace(SMALL, layers=1, layer=layer))
    given, mask = inputs(), torch.rand(2, 50) > 0.2
    compiled = torch.compile(decoder, fullgraph=True, backend="eager")
    assert_near(*(run(*given, mask=mask).states[-1] for run in (compiled, decoder)), 1e-6)


@pytest.mark.parametrize("change", VARIANTS, ids=str)
def test_every_parameter_gets_a_gradient(change):
    layer = replace(SMALL.layer, drop_path=0, **change)
    decoder = issm.ISSMDecoder(16, replace(SMALL, layer=layer), states=5)
    decoder(*inputs()).states[-1].pow(3).sum().backward()
    assert [name for name, p in decoder.named_parameters() if p.grad is None] == []


def test_the_scan_parameters_are_spared_weight_decay():
    decoder = issm.ISSMDecoder(16, SMALL)
    spared = {id(parameter) for parameter in decoder.undecayed_parameters()}
    names = {name.split(".")[-1] for name, p in decoder.named_parameters() if id(p) in spared}
    assert names == {"A_log", "dt_bias", "skip", "log_alpha"}


def test_autocast_stays_close_to_float32(assert_near):
    decoder, given = issm.ISSMDecoder(16, SMALL).eval(), inputs()
    with torch.autocast("cpu", torch.bfloat16):
        halved = decoder(*given)
    assert_near(halved.states[-1], decoder(*given).states[-1], 0.05)


@pytest.mark.parametrize("scan", ["issm", "mamba2"])
@pytest.mark.parametrize("geometry", [torch.float32, torch.bfloat16])
def test_a_bf16_decoder_stays_close_to_float32(assert_near, scan, geometry):
    scene, states, points, boxes = inputs()
    points, boxes = points.to(geometry), boxes.to(geometry)
    settings = replace(SMALL, layer=replace(SMALL.layer, scan=scan))
    decoder = issm.ISSMDecoder(16, settings, states=5).eval()
    expected = decoder(scene, states, points.float(), boxes.float()).states[-1]
    found = decoder.bfloat16()(scene.bfloat16(), states.bfloat16(), points, boxes).states[-1]
    assert found.dtype == torch.bfloat16
    assert_near(found, expected, 0.05)
    found.square().sum().backward()
    assert all(p.grad.isfinite().all() for p in decoder.parameters())


def test_a_large_linear_is_still_a_linear(assert_near):
    layer, given = Linear(130, 200), torch.randn(130, 400, 2, requires_grad=True)
    rows, wanted = given.permute(2, 1, 0), (given, *layer.parameters())
    results = layer(rows), torch.nn.functional.linear(rows, layer.weight, layer.bias)
    ours, plain = ((y, *torch.autograd.grad(y.square().sum(), wanted)) for y in results)
    for pair in zip(ours, plain, strict=True):
        assert_near(*pair, 1e-5)
