import math
from types import SimpleNamespace

import pytest
import torch

import issm

SCAN_INPUTS = ["x", "dt", "A", "B", "C", "h0"]


def run(operator, inputs, kernel, output_grads=None, **options):
    """Outputs and gradients by name. The reference runs in float64."""
    dtype = torch.float64 if kernel.name == "reference" else None
    inputs = {k: v.to(kernel.device, dtype, copy=True).requires_grad_() for k, v in inputs.items()}
    with issm.use_kernel(kernel.name):
        outputs = operator(**inputs, **options)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    seed = torch.Generator().manual_seed(1)
    output_grads = output_grads or [torch.randn(o.shape, generator=seed) for o in outputs]
    torch.autograd.backward(outputs, list(map(torch.Tensor.to, output_grads, outputs)))
    grads = {f"{k}_grad": v.grad for k, v in inputs.items() if v.grad is not None}
    return dict(zip(["y", "h_final"], outputs, strict=False)) | grads


@pytest.fixture
def assert_like_reference(kernel, assert_near):
    if kernel.name == "reference":
        pytest.skip("it is the standard")

    def check(operator, inputs, **options):
        expected = run(operator, inputs, kernel._replace(name="reference"), **options)
        actual = run(operator, inputs, kernel, **options)
        assert actual.keys() == expected.keys()
        for name in expected:
            # These two are sums over everything of terms that mostly cancel.
            tolerance = 1e-3 if name in ("A_grad", "alpha_grad") else 1e-5
            assert_near(actual[name], expected[name], tolerance, name)

    return check


def scan_inputs(batch, M, H, P, K):
    torch.manual_seed(M)
    return {
        "x": torch.randn(batch, H, M, P).transpose(1, 2),
        "dt": torch.rand(batch, M, H, K) * (torch.rand(batch, M, 1, K) < 0.7) * 0.2,
        "A": -1 - 3 * torch.rand(H),
        "B": torch.randn(batch, M, K),
        "C": torch.randn(batch, K, M).mT,
        "h0": torch.randn(batch, H, P, K),
    }


def geometry(batch, M, K):
    torch.manual_seed(K)
    points = torch.randn(batch, M, 3).mul(0.3).cumsum(1)
    centres = points[:, torch.randint(M, (K,))] + 0.3 * torch.randn(batch, K, 3)
    shapes = torch.rand(batch, K, 4) * torch.tensor([1.5, 0.7, 1, 2 * math.pi])
    return {"points": points, "boxes": torch.cat([centres, shapes], -1)}


def spatial_inputs(directions, batch, M, H, P, K):
    return geometry(batch, M, K) | {
        "x": torch.randn(directions, batch, M, H, P),
        "bc": torch.randn(directions, batch, M, 2),
        "tau": torch.randn(batch, M, H) - 2,
        "A": -1 - 3 * torch.rand(H),
        "h0": torch.randn(batch, H, P, K),
        "table": 0.2 * torch.randn(10, 10, 10, 2 + H),
        "alpha": torch.tensor(15.0),
    }


@pytest.mark.golden
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_golden(golden, kernel, assert_near, reverse):
    case = golden("issm_scan")
    if reverse:
        along_steps = {"x", "dt", "B", "C", "y"}
        case = {k: v.flip(1) if k.split("_")[0] in along_steps else v for k, v in case.items()}
    inputs = {name: case[name] for name in SCAN_INPUTS}
    found = run(issm.scan, inputs, kernel, [case["y_grad"], case["h_final_grad"]], reverse=reverse)
    assert len(found) == 8
    for name, value in found.items():
        assert_near(value, case[name], 1e-3 if name == "A_grad" else 1e-5, name)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1, 1), (3, 63, 2, 5, 17), (1, 33, 1, 70, 48), (1, 1025, 1, 4, 3)]
)
def test_scan_takes_any_size(assert_like_reference, shape, reverse):
    assert_like_reference(issm.scan, scan_inputs(*shape), reverse=reverse)


@pytest.mark.parametrize("log_decay", [0.0, -50.0])
def test_scan_stays_finite_at_any_decay(kernel, log_decay):
    inputs = scan_inputs(1, 4096, 1, 4, 3)
    inputs |= {"dt": torch.ones(1, 4096, 1, 3), "A": torch.tensor([log_decay])}
    assert all(value.isfinite().all() for value in run(issm.scan, inputs, kernel).values())


def test_scan_leaves_its_inputs_alone(kernel):
    inputs = {k: v.to(kernel.device) for k, v in scan_inputs(1, 16, 1, 16, 16).items()}
    inputs["h0"] = inputs["h0"].mT  # already in the kernel's own layout
    before = {k: v.clone() for k, v in inputs.items()}
    with issm.use_kernel(kernel.name):
        issm.scan(**inputs)
    torch.testing.assert_close(inputs, before, rtol=0, atol=0)


@pytest.mark.parametrize(("tables", "channels"), [(1, 1), (1, 16), (8, 4)])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 63, 3), (1, 1025, 2)])
def test_lookup(assert_like_reference, shape, tables, channels):
    inputs = geometry(*shape) | {"table": torch.randn(tables, 10, 10, 10, channels)}
    inputs["points"][:, 5::7] *= 30  # beyond the table
    assert_like_reference(issm.vertex_lookup, inputs)


def test_lookup_turns_with_the_box(kernel, assert_near):
    table = torch.randn(1, 10, 10, 10, 2, device=kernel.device)
    along_x = table.new_tensor([[[1.0, 0.2, 0.1]]]), table.new_tensor([[[0, 0, 0, 2, 1, 1, 0]]])
    along_y = table.new_tensor([[[-0.2, 1.0, 0.1]]]), along_x[1].clone()
    along_y[1][..., 6] = math.pi / 2
    with issm.use_kernel(kernel.name):
        assert_near(issm.vertex_lookup(*along_y, table), issm.vertex_lookup(*along_x, table), 1e-4)


@pytest.mark.parametrize(
    "shape", [(2, 1, 3, 1, 1, 1), (2, 2, 63, 2, 5, 17), (1, 1, 32, 5, 36, 7), (2, 1, 1025, 1, 4, 3)]
)
def test_spatial_scan(assert_like_reference, shape):
    assert_like_reference(issm.spatial_scan, spatial_inputs(*shape))


@pytest.mark.parametrize("states_only", [False, True])
def test_spatial_scan_skips_only_what_is_far(assert_like_reference, states_only):
    inputs = spatial_inputs(2, 1, 70, 1, 3, 33)
    inputs["points"][:, 20:52, 0] += 9  # two rooms, so that some steps change no state of a block
    inputs["boxes"][:, ::2, :3] = inputs["points"][:, 25:42]

    def operator(**inputs):
        y, h = issm.spatial_scan(**inputs, states_only=states_only)
        assert (y is None) == states_only
        return h if states_only else (y, h)

    assert_like_reference(operator, inputs)


def test_steps_that_wipe_a_state_are_exact(assert_like_reference):
    inputs = scan_inputs(1, 40, 1, 4, 5)
    inputs["dt"] *= torch.tensor([1.0, 30, 1, 1, 300]).repeat(8)[:, None, None]
    assert_like_reference(issm.scan, inputs)


@pytest.mark.parametrize(("threads", "openmp"), [(1, True), (3, True), (8, True), (3, False)])
def test_threads_do_not_change_results(threads, openmp, assert_near, monkeypatch):
    if not openmp:
        monkeypatch.setattr("issm.ops.threads._openmp", None)
    inputs, numba = spatial_inputs(2, 2, 40, 2, 8, 70), SimpleNamespace(name="numba", device="cpu")
    expected, before = run(issm.spatial_scan, inputs, numba), torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        actual = run(issm.spatial_scan, inputs, numba)
    finally:
        torch.set_num_threads(before)
    for name in expected:
        assert_near(actual[name], expected[name], 1e-5, name)


def test_nothing_kept_for_backward_grows_with_both_points_and_states(kernel):
    if kernel.name == "reference":
        pytest.skip("it keeps everything")
    inputs = spatial_inputs(2, 1, 64, 1, 2, 33)
    inputs = {k: v.to(kernel.device).requires_grad_() for k, v in inputs.items()}
    kept = []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()), lambda t: t)
    with issm.use_kernel(kernel.name), hooks:
        issm.spatial_scan(**inputs)
    orders = 2 * 33  # of the boxes, there and back
    assert 0 < sum(kept) <= orders + sum(tensor.numel() for tensor in inputs.values())


def test_operators_pass_opcheck(kernel):
    if kernel.name == "reference":
        pytest.skip("it is no operator")

    def prepared(inputs):
        return [t.to(kernel.device).requires_grad_() for t in inputs]

    issm.scan, issm.vertex_lookup, issm.spatial_scan  # noqa: B018  (importing registers them)
    ops, (points, boxes, *rest) = torch.ops.issm, spatial_inputs(2, 1, 5, 1, 3, 2).values()
    places = points.to(kernel.device), boxes.to(kernel.device)
    (table,) = prepared([torch.randn(1, 10, 10, 10, 3)])
    torch.library.opcheck(
        ops.scan, (prepared(scan_inputs(2, 5, 1, 3, 4).values()), True, kernel.name)
    )
    torch.library.opcheck(ops.vertex_lookup, (*places, table, kernel.name))
    for states_only in (False, True):
        torch.library.opcheck(
            ops.spatial_scan, ([*prepared(rest), *places], states_only, kernel.name)
        )


def test_bf16_inputs_are_scanned_in_float32(kernel, assert_near):
    """What differs from float64 is the rounding of the outputs to bf16's eight bits."""
    if kernel.name == "reference":
        pytest.skip("it computes in its inputs' precision")
    cases = [
        (issm.scan, scan_inputs(1, 40, 1, 5, 3), {"x", "dt", "B", "C", "h0"}),
        (issm.spatial_scan, spatial_inputs(2, 1, 40, 1, 5, 3), {"x", "bc", "h0"}),
    ]
    for operator, inputs, halved in cases:
        inputs |= {name: inputs[name].bfloat16() for name in halved}
        ones = [torch.ones(1, 40, 1, 5), torch.ones(1, 1, 5, 3)]
        expected = run(operator, inputs, kernel._replace(name="reference"), ones)
        for name, value in run(operator, inputs, kernel, ones).items():
            assert_near(value, expected[name], 2**-8, name)


def test_the_paths_for_huge_inputs(assert_like_reference, kernel, monkeypatch):
    if kernel.name == "triton":
        monkeypatch.setattr("issm.ops.spatial_scan.gpu.WORKSPACE", 1)
        monkeypatch.setattr("issm.ops.planes.NARROW", 1)
        monkeypatch.setattr("issm.ops.spatial_scan.gpu.BOXES", 16)
    assert_like_reference(issm.spatial_scan, spatial_inputs(1, 1, 9, 1, 70, 18))


def test_wrong_shapes_and_devices_are_named():
    inputs = scan_inputs(1, 4, 2, 3, 5)
    with pytest.raises(ValueError, match=r"B must have shape \(1, 4, 5\)"):
        issm.scan(**inputs | {"B": torch.zeros(1, 4, 6)})
    with pytest.warns(UserWarning, match="no kernel for meta.*untested"):
        y, _ = issm.scan(**{k: v.to("meta") for k, v in inputs.items()})
    assert y.is_meta and y.shape == inputs["x"].shape
