"""VoteNet and MLCVNet in the app: their recipes, other people's checkpoints, and DEST on votes."""

import json

import numpy as np
import pytest
import torch

import dest3d
import detdata
from dest3d.config.card import ModelCard
from dest3d.config.presets import PRESETS
from dest3d.evaluation.splits import without_needless_holdout
from dest3d.model.published import import_checkpoint
from dest3d.training.schedule import set_batchnorm_momentum

FIRST_LAYER = "backbone_net.sa1.mlp_module.layer0.conv.weight"


@pytest.fixture
def published(golden_weights, tmp_path):
    """An MLCVNet's checkpoint, as its authors' code saved it."""
    saved = {"model_state_dict": golden_weights("mlcvnet_scannet"), "loss": torch.ones(())}
    torch.save(saved, tmp_path / "checkpoint.tar", _use_new_zipfile_serialization=False)
    return tmp_path / "checkpoint.tar"


def test_a_real_checkpoint_gets_the_score_of_an_independent_implementation(cli, samples, tmp_path):
    """That scored 69.9 / 50.5. One draw of the points is 2 points off as a rule, so take a mean."""
    folder, model = samples / "checkpoint", tmp_path / "votenet.safetensors"
    sizes = "--mean-sizes", folder / "mean_sizes.npz"
    cli("import", folder / "votenet_scan2cap.pth", "--preset=votenet", *sizes, "--out", model)
    data = samples / "rooms/scannet"
    result = json.loads(cli("eval", model, "--data", data, "--trials=3", "--json"))
    assert len(result["scenes"]) == 23
    means = [result["trials"][score]["mean"] for score in ("mAP25", "mAP50")]
    assert means == pytest.approx([0.699, 0.505], abs=0.02)


@pytest.mark.parametrize(("origin", "count"), [("imported", 4), ("vdetr, trained on own scans", 1)])
def test_a_folder_is_split_only_for_a_model_that_may_know_it(toy, scans, origin, count):
    """The second origin is that of a model from the first release, which has no digests."""
    card = ModelCard(settings=toy("votenet").model, classes=(), mean_sizes=(), origin=origin)
    data = without_needless_holdout(detdata.open_dataset(scans / "train"), card)
    assert len(data.val) == count and len(data.notes) == 1


def test_scanrefers_layout_holds_the_same_network(golden_weights, tmp_path):
    official = golden_weights("votenet_sunrgbd")
    official |= {f"pnet.conv{n}.bias": torch.zeros(128) for n in (1, 2)}
    numbers = {"conv1": 0, "bn1": 1, "conv2": 3, "bn2": 4, "conv3": 6}
    theirs = {}
    for key, weight in official.items():
        part, layer, rest = key.split(".", 2)
        layer = f"proposal.{numbers[layer]}" if layer in numbers else layer
        theirs[f"proposal.{layer}.{rest}" if part == "pnet" else key] = weight
    del theirs["proposal.proposal.0.bias"], theirs["proposal.proposal.3.bias"]

    torch.save({"model_state_dict": official}, tmp_path / "official.tar")
    torch.save(theirs, tmp_path / "model.pth")
    (expected, plain), (found, report) = (
        import_checkpoint(tmp_path / name, "votenet_sunrgbd")
        for name in ("official.tar", "model.pth")
    )
    torch.testing.assert_close(found.network.state_dict(), expected.network.state_dict())
    assert "--mean-sizes" in report[-1] and len(plain) == 1


@pytest.mark.parametrize(("channels", "inputs"), [(3, (False, False)), (7, (True, True))])
def test_the_first_layer_tells_of_colour_and_height(golden_weights, tmp_path, channels, inputs):
    weights = golden_weights("mlcvnet_scannet") | {FIRST_LAYER: torch.ones(64, channels, 1, 1)}
    torch.save(weights, tmp_path / "a.pth")
    found = import_checkpoint(tmp_path / "a.pth", "mlcvnet")[0].card.settings.inputs
    assert (found.color, found.height) == inputs


def test_a_checkpoint_of_the_other_model_is_refused(refusal, published, tmp_path):
    message = refusal("import", published, "--preset=votenet", "--out", tmp_path / "model")
    assert "vgen.sa1.t.weight has no place" in message


def test_mean_sizes_come_from_a_file_that_fits(cli, refusal, published, tmp_path):
    sizes, model = np.arange(1.0, 55).reshape(18, 3), tmp_path / "model"
    command = "import", published, "--preset=mlcvnet", "--out", model, "--mean-sizes"
    for wrong, words in [
        (sizes[:10], "shape (18, 3)"),
        (sizes - 1, "not a positive number"),
        (sizes.astype(object), "not a whole, valid NPY or NPZ file"),  # it would need a pickle
    ]:
        np.savez(tmp_path / "wrong.npz", wrong)
        assert words in refusal(*command, tmp_path / "wrong.npz")
    np.save(tmp_path / "sizes.npy", sizes)
    cli(*command, tmp_path / "sizes.npy")
    assert dest3d.Detector.load(model).network.head.mean_sizes.tolist() == sizes.tolist()


@pytest.mark.parametrize("name", ["votenet", "mlcvnet"])
def test_batchnorms_momentum_halves_every_20_epochs(name):
    settings, norm = PRESETS[name].settings, torch.nn.BatchNorm1d(1)
    for epoch in range(settings.epochs):
        set_batchnorm_momentum(norm, settings.optimizer, epoch / settings.epochs)
        assert norm.momentum == max(0.5 ** (1 + epoch // 20), 0.001)


def test_dest_goes_on_votes_by_settings_alone(cli, toy_config, tmp_path, monkeypatch):
    monkeypatch.setattr("dest3d.training.run.report", lambda *_: "")  # slow, and tested elsewhere
    dest = "--decoder.kind=dest", "--decoder.layers=2", "--decoder.heads=2", "--out", tmp_path
    cli("train", "--config", toy_config("votenet"), *dest)
    assert list(json.loads(cli("eval", tmp_path, "--json"))["layers"]) == ["0", "1", "2"]
