"""Compile every Triton kernel for real GPUs, without one: `python compile_kernels.py 80 86 90`.

The launchers run at the presets' shapes, on tensors without memory, under a stand-in driver. It
fails if a kernel is never launched, spills, or needs more shared memory than a consumer card has.
"""

import contextlib
import io
import re
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import torch
import triton
from triton.backends.compiler import GPUTarget

ROOT = Path(__file__).parent.parent
sys.path[:0] = map(str, ROOT.glob("packages/*/src"))

SHARED_MEMORY = 99 * 1024
SHAPES = [(1024, 256, 8, 36), (4096, 1024, 4, 64), (384, 96, 2, 32)]
"""Scene points, states, heads and channels of dest_groupfree_s, dest_vdetr and dest_tiny."""


def new(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


def launch_issm(M, K, H, P, dtype):
    from issm.ops.lookup import gpu as lookup
    from issm.ops.scan import gpu as scan
    from issm.ops.spatial_scan import gpu as spatial_scan

    own, geometry = partial(new, dtype=dtype), (new(2, M, 3), new(2, K, 7))
    x, h, dy, dh = own(2, M, H, P), own(2, H, P, K), new(2, M, H, P), new(2, H, P, K)
    inputs = [x, own(2, M, H, K), new(H), own(2, M, K), own(2, M, K), h]
    scan.forward(inputs, False)
    scan.backward(inputs, dy, dh, False)

    inputs = [own(2, *x.shape), own(2, 2, M, 2), new(2, M, H), new(H), h]
    inputs += new(10, 10, 10, 2 + H), new(), *geometry
    for states_only in (False, True):
        spatial_scan.forward(inputs, states_only)
        spatial_scan.backward(inputs, None if states_only else dy, dh)
    lookup.backward(*geometry, lookup.forward(*geometry, new(8, 10, 10, 10, H)), 8)


def launch_the_rest(dtypes):
    from detheads.ops.footprint import gpu as footprint
    from detheads.ops.occupancy import gpu as occupancy
    from detheads.ops.suppression import gpu as suppression
    from pcbackbones.ops.ball_query import gpu as ball_query
    from pcbackbones.ops.convolution import gpu as convolution
    from pcbackbones.ops.sampling import gpu as sampling
    from pcbackbones.ops.three_nearest import gpu as three_nearest
    from pcserialize._gpu import encode_kernel

    integers = partial(new, dtype=torch.int64)
    for dtype in dtypes:
        for inputs, outputs in [(3, 64), (64, 64), (512, 512)]:
            features, sources = new(9001, inputs, dtype=dtype), new(27, 9001, dtype=torch.int32)
            grad = convolution.convolve(features, new(27, inputs, outputs, dtype=dtype), sources)
            convolution.weight_grad(features, grad, sources)
    for points in (1024, 50_000):
        sampling.sample(new(2, points, 3), 256, -1.0)
    ball_query.query(new(2, 2048, 3), new(2, 50_000, 3), 0.04, 64)
    three_nearest.nearest(new(2, 1024, 3), new(2, 3, 512), new(2, 1024, 3), integers(2, 1024, 3))
    encode_kernel[1,](integers(99, 3), *integers(3, 99), 99, 3, 6, 256, enable_fp_fusion=False)
    footprint.area(new(99, 7), new(99, 7), new(99))
    footprint.slopes(new(99, 7), new(99, 7), new(99, 7))
    occupancy.count(new(99, 8), new(50_000, 3), integers(99), 5)
    suppression.suppress(new(1, 6, 99), integers(1, 99), new(1, 99, dtype=torch.bool), new(1), True)


class Needs(NamedTuple):
    kernel: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


def compile_for(architecture, everything, run=triton.JITFunction.run):
    compiled = []

    def only_compile(function, *arguments, grid, warmup, **options):
        with contextlib.redirect_stdout(io.StringIO()) as log:
            kernel = run(function, *arguments, grid=grid, warmup=True, **options)
        if log.getvalue():  # or an earlier launch has compiled it
            patterns = r"Used (\d+) registers", r"(\d+) bytes spill stores"
            numbers = (int(re.search(pattern, log.getvalue())[1]) for pattern in patterns)
            name = f"{function.fn.__module__}.{function.fn.__name__}"
            compiled.append(Needs(name, *numbers, kernel.metadata.shared))

    triton.knobs.nvidia.dump_ptxas_log = triton.knobs.compilation.always_compile = True
    triton.JITFunction.run = only_compile
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: architecture,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        )
    )
    dtypes = (
        [torch.float32, torch.bfloat16] if everything and architecture >= 80 else [torch.float32]
    )
    for dtype in dtypes:
        for shape in SHAPES if everything else SHAPES[1:2]:
            launch_issm(*shape, dtype)
    launch_the_rest(dtypes)
    return compiled


def main(arguments):
    """With --quick, only one shape and precision."""
    sources = (path.read_text() for path in ROOT.glob("packages/*/src/**/*gpu.py"))
    written = sum(len(re.findall(r"def \w+_kernel\(", text)) for text in sources)
    faults = []
    for architecture in (int(word) for word in arguments if word != "--quick"):
        kernels = compile_for(architecture, "--quick" not in arguments)
        for needs in kernels:
            print(line := f"sm_{architecture} {needs}", flush=True)
            if needs.spilled_bytes > 0 or needs.shared_bytes > SHARED_MEMORY:
                faults.append(line)
        if len({needs.kernel for needs in kernels}) != written:
            faults.append(f"not all {written} kernels were launched")
    print(f"Triton {triton.__version__}: {len(faults)} faults")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(sys.argv[1:])
