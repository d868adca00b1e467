"""A torch function of fixed shapes, replayed as a CUDA graph: launching kernels is most of its cost."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from drillyard.graphs.program import Function, agree
from drillyard.steps import Array

logger = logging.getLogger(__name__)

WARM_UPS = 3
_one_capture = threading.Lock()  # Starting a capture synchronises the device, which would break another thread's.


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


def record(work: Callable[[], Sequence[Tensor]], device: torch.device) -> Callable[[], Sequence[Tensor]]:
    """Returns a function that launches the kernels of `work` again, on the same memory."""
    with _one_capture, torch.cuda.device(device):
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # The outer block restores the stream even if ending the capture fails.
            for _ in range(WARM_UPS):
                work()
            # In the default mode, what the critic's thread does meanwhile would count as a fault.
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                results = work()
        torch.cuda.current_stream().wait_stream(stream)

    def replay() -> Sequence[Tensor]:
        with torch.cuda.device(device):
            graph.replay()
        return results

    return replay


class Capture:
    """It reads weights where they lie. Each call writes over the results of the one before."""

    def __init__(self, function: Function, example: Mapping[str, Tensor], device: torch.device) -> None:
        self.inputs = dict(example)
        self.replay = record(lambda: function(self.inputs), device)

    def __call__(self, batch: Mapping[str, Array | Tensor]) -> Sequence[Tensor]:
        for name, own in self.inputs.items():
            # CUDA has read ordinary host memory by the time that this returns, so the array may be freed.
            own.copy_(torch.as_tensor(batch[name]), non_blocking=True)
        return self.replay()


def checked_capture(
    function: Function, example: Mapping[str, Tensor], device: torch.device, tolerance: float
) -> Capture | None:
    """Returns the function as a graph, or None unless that gives torch's own results on the example."""
    expected = function(example)
    try:
        # Capturing other values than those checked shows up any that the graph has mistaken for constants.
        capture = Capture(function, {name: tensor.roll(1) for name, tensor in example.items()}, device)
        if agree([result.cpu().numpy() for result in capture(example)], expected, tolerance):
            return capture
        reason = "it gave other results"
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
    logger.warning("An update runs without a CUDA graph, and so more slowly: %s", reason)
    return None
