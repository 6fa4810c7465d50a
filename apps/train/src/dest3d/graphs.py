"""Replaying a network as a CUDA graph, which saves the time of launching each kernel."""

from collections.abc import Callable

import torch
from torch import Tensor

Function = Callable[[Tensor], list[Tensor]]


def captured(function: Function, example: Tensor) -> Function:
    """The same function, for inputs like the example. It must never wait for the device."""
    given, graph = example.clone(), torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.device(example.device):
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            function(given)  # compiling, and filling caches, cannot be captured
        with torch.cuda.graph(graph, stream=stream):
            results = function(given)

    def replay(cloud: Tensor) -> list[Tensor]:
        given.copy_(cloud)
        graph.replay()
        return [result.clone() for result in results]  # the next replay overwrites them

    return replay
