"""Replaying a network as a CUDA graph, which saves the time of launching each kernel."""

from collections.abc import Callable

import torch
from torch import Tensor

Function = Callable[..., list[Tensor]]


def captured(function: Function, *examples: Tensor) -> Function:
    """The same function, for inputs like the examples. It must never wait for the device."""
    given, graph = [example.clone() for example in examples], torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.device(given[0].device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function(*given)  # compiling, and filling caches, cannot be captured
        with torch.cuda.graph(graph, stream=stream):
            results = function(*given)

    def replay(*inputs: Tensor) -> list[Tensor]:
        for place, tensor in zip(given, inputs, strict=True):
            place.copy_(tensor)
        graph.replay()
        return [result.clone() for result in results]  # the next replay overwrites them

    return replay
