"""A torch function of arrays, run by ONNX Runtime where that is faster.

For small networks torch spends most of its time between operators, and holds Python's lock while it does. ONNX
Runtime runs the traced function, gradients included, in one call that other threads can work beside.
"""

import copy
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from drillyard.graphs.tracer import Tracer
from drillyard.inference import open_session
from drillyard.steps import Array

Tensors: TypeAlias = Mapping[str, Tensor]
Function: TypeAlias = Callable[[Tensors], Sequence[Tensor]]

logger = logging.getLogger(__name__)


def as_tensors(arrays: Mapping[str, Array], device: torch.device) -> dict[str, Tensor]:
    return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}


class Program:
    """`function`, traced on `example`. It reads `weights` where they lie, so it follows their changes in place.

    With `batched`, the first axis of every array may have any length. Raises `UnsupportedError`.
    """

    def __init__(
        self,
        function: Function,
        weights: Iterable[Tensor],
        example: Mapping[str, Array],
        *,
        batched: bool = False,
        threads: int = 1,
    ) -> None:
        inputs = {name: torch.tensor(array) for name, array in example.items()}
        live = {f"weight_{index}": weight for index, weight in enumerate(weights)}
        tracer = Tracer(inputs | live, batched=list(inputs) * batched)
        results = tracer.run(lambda: function(inputs))
        self.outputs = [f"output_{index}" for index in range(len(results))]
        for name, result in zip(self.outputs, results, strict=True):
            tracer.graph.output(name, tracer.name_of(result), result.detach().numpy().dtype, None)
        self.graph = tracer.graph
        self.graph.prune(inputs=True)
        used = {value.name for value in self.graph.inputs}
        self.inputs = [name for name in inputs if name in used]
        self.feeds = {name: weight.detach().numpy() for name, weight in live.items() if name in used}
        self.session = open_session(self.graph.serialised(), threads)

    def fixing(self, storage: Array, threads: int) -> "Program":
        """Returns a faster copy, in which the weights that lie in `storage` keep their present values."""
        fixed = {name: weight for name, weight in self.feeds.items() if np.may_share_memory(weight, storage)}
        program = copy.copy(self)
        program.feeds = {name: weight for name, weight in self.feeds.items() if name not in fixed}
        program.session = open_session(self.graph.serialised(fixed), threads)
        return program

    def __call__(self, arrays: Mapping[str, Array]) -> list[Array]:
        feeds = self.feeds.copy()
        for name in self.inputs:
            feeds[name] = arrays[name]
        results: list[Array] = self.session.run(self.outputs, feeds)
        return results


def checked_program(
    function: Function, weights: Iterable[Tensor], example: Mapping[str, Array], threads: int
) -> Program | None:
    """Returns the function as a program, or None unless that gives torch's own results on the example."""
    try:
        # Tracing other values than those checked shows up any that the trace has mistaken for constants.
        rolled = {name: np.roll(array, 1) for name, array in example.items()}
        results = (program := Program(function, weights, rolled, threads=threads))(example)
    except Exception as error:  # ONNX Runtime's errors share no narrower base. A fault of the function's comes again.
        logger.debug("Torch runs this update, because of %s.", error)
        return None
    if not agree(results, function(as_tensors(example, torch.device("cpu")))):
        logger.debug("Torch runs this update, because the traced one gives other results.")
        return None
    return program


def agree(results: Sequence[Array], expected: Sequence[Tensor], tolerance: float = 1e-3) -> bool:
    pairs = zip(results, (tensor.detach().cpu().numpy() for tensor in expected), strict=True)
    return all(np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs) + 1e-5 for ours, theirs in pairs)
