"""What the races against PyTorch share."""

from collections.abc import Callable

import torch
from race import pipit_report

__all__ = ["capture", "pipit_report", "replay_ms"]


def capture(call: Callable[[], object], repeats: int = 1) -> torch.cuda.CUDAGraph:
    """A graph of `repeats` calls. Earlier calls let the libraries search and allocate."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(repeats):
            call()
    return graph


def replay_ms(graph: torch.cuda.CUDAGraph, *, pause: bool) -> float:
    """One replay between events. A pause on the GPU first hides the host's part of the launch."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    if pause:
        torch.cuda._sleep(200_000)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))
