"""Compile every Triton kernel for real GPUs, without one, and print what each needs as JSON.

The launchers run as they would at the presets' shapes, on tensors without memory. Each launch is
caught and compiled for the named architectures, such as `python compile_kernels.py 80 90`.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from issm.ops.lookup import gpu as lookup
from issm.ops.scan import gpu as scan
from pcbackbones.ops.ball_query import gpu as ball_query
from pcbackbones.ops.convolution import gpu as convolution
from pcbackbones.ops.sampling import gpu as sampling
from pcbackbones.ops.three_nearest import gpu as three_nearest

POINTERS = {
    torch.float32: "*fp32",
    torch.bfloat16: "*bf16",
    torch.int32: "*i32",
    torch.int64: "*i64",
}


def launch_everything():
    def new(*shape, dtype=torch.float32):
        return torch.empty(shape, dtype=dtype, device="meta")

    for M, K, H, P in [(1024, 256, 8, 36), (4096, 1024, 4, 64)]:
        x, h = new(2, M, H, P), new(2, H, P, K)
        inputs = x, new(2, M, H, K), new(H), new(2, M, K), new(2, M, K), h
        for reverse in (False, True):
            scan.forward(*inputs, reverse)
            scan.backward(*inputs, x, h, reverse)
        for tables, channels in [(1, H + 2), (8, H)]:
            geometry = new(2, M, 3), new(2, K, 7)
            grad = lookup.forward(*geometry, new(tables, 10, 10, 10, channels))
            lookup.backward(*geometry, grad, tables)
    for dtype in (torch.float32, torch.bfloat16):
        for inputs, outputs in [(3, 64), (512, 512)]:
            features, sources = new(9001, inputs, dtype=dtype), new(27, 9001, dtype=torch.int32)
            grad = convolution.convolve(features, new(27, inputs, outputs, dtype=dtype), sources)
            convolution.weight_grad(features, grad, sources)
    sampling.sample(new(2, 50_000, 3), 2048)
    ball_query.query(new(2, 2048, 3), new(2, 50_000, 3), 0.04, 64)
    three_nearest.nearest(
        new(2, 1024, 3), new(2, 3, 512), new(2, 1024, 3), new(2, 1024, 3, dtype=torch.int64)
    )


def record_launches():
    launches = {}

    def run(kernel, *arguments, grid, warmup, **keywords):
        values = dict(zip(kernel.arg_names, arguments, strict=False)) | keywords
        options = {name: value for name, value in keywords.items() if name not in kernel.arg_names}
        signature, constants, aligned = {}, {}, {}
        for index, parameter in enumerate(kernel.params):
            name, value = parameter.name, values[parameter.name]
            is_int = isinstance(value, int)
            if parameter.is_constexpr or value is None or (is_int and value == 1):  # as Triton does
                signature[name], constants[name] = "constexpr", value
                continue
            signature[name] = (
                POINTERS[value.dtype] if torch.is_tensor(value) else "i32" if is_int else "fp32"
            )
            if torch.is_tensor(value) or (is_int and value % 16 == 0):
                aligned[index,] = [["tt.divisibility", 16]]
        key = kernel.fn, str(signature), str(constants)
        launches[key] = ASTSource(kernel, signature, constants, aligned), options

    triton.JITFunction.run = run
    launch_everything()
    return launches.values()


def needs(source, options, architecture):
    compiled = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "kernel.cubin")
        cubin.write_bytes(compiled.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {
        "kernel": f"{source.fn.fn.__module__}.{source.name}",
        "architecture": architecture,
        "shared": compiled.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
    }


if __name__ == "__main__":
    for source, options in record_launches():
        for architecture in map(int, sys.argv[1:]):
            print(json.dumps(needs(source, options, architecture)), flush=True)
