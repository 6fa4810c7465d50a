from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import detdata
from dest3d.cli.presets import parameter_count
from dest3d.config.job import job_from
from dest3d.config.presets import PRESETS
from dest3d.config.serialization import flatten
from dest3d.model.detector import Detector
from dest3d.studies.plan import BUILT_IN, read_study, rows_of
from dest3d.training.batches import Batches
from dest3d.training.card import card_for
from dest3d.training.data import open_data
from dest3d.training.schedule import learning_rate
from dest3d.training.step import batch_loss, parameter_groups
from detdata import RoomSettings, evaluation_sample, to_cloud
from detheads import Targets

SIZES = {
    "dest_vdetr": 83_675_024,
    "vdetr": 79_294_507,
    "groupfree_s": 14_474_113,
    "groupfree_l": 29_556_609,
    "groupfree_s_sunrgbd": 14_362_848,
    "3detr": 7_305_691,
    "3detr_m": 7_438_555,
    "3detr_sunrgbd": 7_309_289,
    "3detr_m_sunrgbd": 7_442_153,
    "3detr_m_10l": 8_757_467,
    "3detr_m_add": 9_399_323,
    "3detr_m_concat": 9_498_011,
    "3detr_m_replace": 9_439_963,
    "votenet": 953_828,
    "mlcvnet": 1_180_260,
    "votenet_sunrgbd": 951_506,
    "mlcvnet_sunrgbd": 1_177_938,
}


def test_presets_shows_the_published_sizes(cli):
    shown = {line.split()[0]: line for line in cli("presets").splitlines() if line}
    assert shown.keys() >= PRESETS.keys()
    for name, count in SIZES.items():
        assert f" {count:,} " in shown[name]


@pytest.mark.parametrize(
    ("name", "published"), [("dest_groupfree_s", 19.57), ("dest_groupfree_l", 39.80)]
)
def test_dest_on_groupfree_lacks_only_what_its_last_layer_never_uses(name, published):
    unused = 288 * 288 + 288 + 8  # the scene's output projection, its norm, and the skip
    assert round((parameter_count(PRESETS[name].settings) + unused) / 2**20, 2) == published


@torch.no_grad()
def settle_norms(network, batch):
    """Fresh BatchNorm statistics would leave all points nearly tied."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1.0
    network(batch.clouds)


def build(settings):
    job = job_from(settings)
    data = open_data(job)
    torch.manual_seed(0)
    detector = Detector(card_for(job, data))
    return detector, data, Batches(data.train, job, detector.card, 2)[0]


def loss_of(network, batch, dtype=None):
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        output = network(batch.clouds)
    assert all(layer.boxes.dtype == torch.float32 for layer in output.layers)
    return network.loss(output, Targets.pad(batch.boxes, batch.labels), batch.owners).total


def last_stage(network, clouds):
    output = network(clouds)
    return network.head.stages(output.selection, output.layers)[-1]


def assert_trains(settings, dtype=None):
    detector, _, batch = build(settings)
    loss_of(detector.network, batch, dtype).backward()
    named = detector.network.named_parameters()
    assert [name for name, p in named if p.grad is None or not p.grad.isfinite().all()] == []
    return detector, batch


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("name", PRESETS)
def test_every_parameter_gets_a_gradient(toy, name, dtype):
    assert_trains(toy(name), dtype)


@pytest.mark.parametrize("backbone", ["vdetr", "groupfree_s", "3detr_m_concat"])
@pytest.mark.parametrize("head", ["vdetr", "groupfree_s", "3detr"])
@pytest.mark.parametrize("decoder", ["dest_vdetr", "vdetr", "groupfree_s", "3detr"])
def test_any_backbone_goes_with_any_head_and_decoder(toy, backbone, head, decoder):
    assert_trains(replace(toy(head), backbone=toy(backbone).backbone, decoder=toy(decoder).decoder))


@pytest.mark.parametrize("name", PRESETS)
def test_a_scene_does_not_depend_on_its_batch(toy, name):
    detector, data, batch = build(toy(name))
    network = detector.network
    settle_norms(network, batch)
    with torch.no_grad():
        inputs = detector.card.settings.inputs
        scenes = [evaluation_sample(entry.load(), inputs, 0) for entry in data.val]
        clouds = [torch.from_numpy(to_cloud(scene, inputs)) for scene in scenes]
        together, alone = (last_stage(network.eval(), part) for part in (clouds, clouds[1:2]))
    torch.testing.assert_close(together.boxes[1:2], alone.boxes, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(together.class_logits[1:2], alone.class_logits, atol=1e-4, rtol=1e-4)


MAMBA = {"scan": "mamba2", "state_attention": False, "gated": (), "ffn_conv": 0}
ABLATIONS = {
    "Mamba-2 block": (MAMBA | {"directions": "forward"}, {"orders": ()}),
    "+ serialization": (MAMBA | {"directions": "forward"}, {}),
    "+ both directions": (MAMBA, {}),
    "+ ISSM": (MAMBA | {"scan": "issm"}, {}),
    "+ inter-state attention": ({"gated": (), "ffn_conv": 0}, {}),
    "features only": ({"gates": ("features",)}, {}),
    "features and S": ({"gates": ("features", "correlation")}, {}),
    "features and delay": ({"gates": ("features", "delay")}, {}),
    "S and delay": ({"gates": ("correlation", "delay")}, {}),
    "scene held fixed": ({}, {"update_scene": False}),
    "one order": ({}, {"orders": ("xyz",)}),
    "two orders": ({}, {"orders": ("xyz", "xzy")}),
    "three orders": ({}, {"orders": ("xyz", "yzx", "zxy")}),
    "one direction": ({"directions": "forward"}, {}),
    "channels reversed": ({"directions": "channel_flip"}, {}),
    "the paper's directions": ({"directions": "independent"}, {}),
    "no gate": ({"gated": ()}, {}),
    "states' gate": ({"gated": ("states",)}, {}),
    "scene's gate": ({"gated": ("scene",)}, {}),
    "no DW": ({"scan_conv": 0, "ffn_conv": 0}, {}),
    "DW in IBS": ({"ffn_conv": 0}, {}),
    "DW in GFFN": ({"scan_conv": 0}, {}),
    **{f"DW of {n}": ({"scan_conv": n, "ffn_conv": n}, {}) for n in (4, 12, 16)},
    "deeper": ({}, {"layers": 4}),
}


def test_every_ablation_trains_and_changes_the_result(toy):
    dest, baseline = toy("dest_groupfree_s"), toy("groupfree_s")
    dest = replace(dest, decoder=replace(dest.decoder, layers=3))  # so that orders are repeated
    variants = {"DEST": dest, "GroupFree": baseline}
    for name, (layer, stack) in ABLATIONS.items():
        decoder = replace(dest.decoder, layer=replace(dest.decoder.layer, **layer), **stack)
        variants[name] = replace(dest, decoder=decoder)
    for kind in ("gffn", "attention", "mamba"):
        variants[kind] = replace(baseline, decoder=replace(baseline.decoder, scene_updater=kind))
    variants["more queries"] = replace(dest, head=replace(dest.head, queries=24))
    variants["wider encoder"] = replace(dest, backbone=replace(dest.backbone, multiplier=0.25))

    # Variants share every weight that they can, so that only the setting tells them apart.
    shared, results = {}, {}
    for name, settings in variants.items():
        detector, batch = assert_trains(settings)
        state = detector.network.state_dict()
        state |= {k: v * 0 for k, v in state.items() if "dt_bias" in k}  # fresh steps are tiny
        detector.network.load_state_dict(
            {k: shared.setdefault((k, v.shape), v) for k, v in state.items()}
        )
        result = detector.network.eval()(batch.clouds).layers[-1].class_logits[:, :12]
        assert [
            other for other in results if torch.allclose(result, results[other], atol=1e-6)
        ] == [], name
        results[name] = result


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_model_of_a_study_trains(name):
    rows = rows_of(*read_study(name), {}, Path("pretrained"), toy=True)
    models = {str(job.model): job for row in rows for job in row.runs.values()}
    for job in models.values():
        assert_trains(job)


@pytest.mark.parametrize(
    "name", ["dest_vdetr", "dest_groupfree_s", "3detr_sunrgbd", "dest_starter"]
)
def test_accumulation_gives_the_gradient_of_the_whole_batch(toy, assert_near, name):
    settings = toy(name)
    detector, data, _ = build(replace(settings, rooms=RoomSettings(train=5, val=1, points=2000)))
    network, batch = detector.network, Batches(data.train, settings, detector.card, 5)[0]
    settle_norms(network, batch)
    network.eval().training = True  # frozen norms and no dropout, but every term of the loss

    def gradient(parts):
        network.zero_grad()
        batch_loss(network, batch, "float32", parts).total.backward()
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    whole = gradient(1)
    assert_near(gradient(2), whole, 1e-4)
    network.set_checkpointing(True)
    assert_near(gradient(5), whole, 1e-4)


def test_checkpointing_takes_synchronised_batchnorm_and_counts_each_batch_once(toy):
    detector, _, batch = build(toy("dest_vdetr"))
    plain = torch.nn.SyncBatchNorm.convert_sync_batchnorm(detector.network)
    checkpointed = deepcopy(plain)
    checkpointed.set_checkpointing(True)
    for network in (plain, checkpointed):
        torch.manual_seed(0)
        batch_loss(network, batch, "float32", 2).total.backward()
    torch.testing.assert_close(checkpointed.state_dict(), plain.state_dict(), atol=0, rtol=0)
    assert plain.backbone.stages[0][0].first.norm.num_batches_tracked == 2


def test_test_time_augmentation_undoes_its_mirrors(toy):
    detector, data, _ = build(toy("vdetr_sunrgbd"))
    scene = data.val[0].load()
    mirrored = replace(scene, xyz=scene.xyz * [-1, 1, 1])
    plain, pooled = (detector.predict_scene(scene, tta=tta).result for tta in (False, True))
    assert len(pooled.boxes) > len(plain.boxes)

    # All four views of the mirrored scene are views of the scene, so the result is its mirror
    # image.
    other = detector.predict_scene(mirrored, tta=True).result
    a, b = (p.boxes[p.objectness.argsort()] for p in (pooled, other))
    torch.testing.assert_close(a[:, :6], b[:, :6] * torch.tensor([-1, 1, 1, 1, 1, 1]))
    torch.testing.assert_close(a[:, 6].cos(), -b[:, 6].cos())
    torch.testing.assert_close(a[:, 6].sin(), b[:, 6].sin())


def test_the_recipes_set_rates_and_decay_by_group(toy):
    settings = toy("dest_groupfree_s")
    network = build(settings)[0].network
    groups = {
        p: (group["factor"], group["weight_decay"])
        for group in parameter_groups(network, settings.optimizer)
        for p in group["params"]
    }
    for name, expected in {
        "backbone.up.0.weights.0": (1, 5e-4),
        "head.mlps.0.center.weight": (1, 5e-4),
        "head.projection.weight": (0.1, 5e-4),
        "decoder.layers.0.box_embedding.0.weight": (0.1, 5e-4),
        "decoder.layers.0.ibs.directions.scanners.0.A_log": (0.1, 0),
    }.items():
        assert groups[network.get_parameter(name)] == expected, name


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("dest_vdetr", {0: 1e-6, 4.5: 3.505e-4, 270: 3.505e-4, 540: 1e-6}),
        ("groupfree_s", {0: 6e-3, 279.9: 6e-3, 280: 6e-4, 340: 6e-5}),
        ("groupfree_s_sunrgbd", {419.9: 4e-3, 420: 4e-4, 480: 4e-5, 540: 4e-6}),
        ("votenet", {0: 1e-3, 79.9: 1e-3, 80: 1e-4, 120: 1e-5, 160: 1e-6}),
        ("mlcvnet", {119.9: 1e-2, 120: 1e-3, 160: 1e-4, 200: 1e-5}),
    ],
)
def test_the_published_schedules(name, rates):
    settings = PRESETS[name].settings
    found = {epoch: learning_rate(settings.optimizer, epoch / settings.epochs) for epoch in rates}
    assert found == pytest.approx(rates)


def test_no_two_presets_are_the_same():
    assert len({str(flatten(preset.settings)) for preset in PRESETS.values()}) == len(PRESETS)


def test_a_model_that_needs_colour_says_so(toy):
    detector = build(toy("dest_vdetr"))[0]
    with pytest.raises(detdata.DataError, match=r"no colour.*--inputs\.color False"):
        detector.predict(detdata.generate_room(0).xyz)
