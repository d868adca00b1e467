"""The gradient of a loss: from ONNX Runtime or a CUDA graph where it can be compiled, and otherwise from torch."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from drillyard.graphs import capture
from drillyard.graphs.program import Tensors, as_tensors, checked_program
from drillyard.nets.layers import is_traceable
from drillyard.nets.precision import bfloat16
from drillyard.steps import Array

Losses: TypeAlias = tuple[Sequence[Tensor], Mapping[str, Tensor]]  # one loss per group of weights, and statistics
Batch: TypeAlias = Mapping[str, Array]

LOWERED_WORK = 40_000_000  # Multiply-adds in a forward pass. Below this, tracing gains more than bfloat16 could.


class Gradients:
    """`loss` may read any tensor of `network`, but nothing else that changes. Two threads may call it at once."""

    def __init__(
        self,
        loss: Callable[[Tensors], Losses],
        groups: Sequence[Sequence[nn.Parameter]],
        network: nn.Module,
        work: int,
        threads: int,
        fixed_shapes: bool,
        lowered: bool,
    ) -> None:
        """With `fixed_shapes`, batches come in only a few shapes, each of which is worth compiling."""
        self.loss, self.groups, self.device = loss, groups, groups[0][0].device
        self.read, self.threads, self.lowered = [*network.parameters(), *network.buffers()], threads, lowered
        self.captures = fixed_shapes and capture.can_capture(self.device)
        # ONNX Runtime's kernels for the CPU have no bfloat16.
        traces = self.device.type == "cpu" and is_traceable(network) and not (lowered and work >= LOWERED_WORK)
        self.compiles = self.captures or (fixed_shapes and traces)
        self.compiled: dict[object, Callable[[Batch], Sequence[Any]] | None] = {}  # by shapes; None if that failed
        self.compiling = threading.Lock()
        self.tags: list[str] = []

    def __call__(self, batch: Batch) -> list[Tensor]:
        """Returns a flat gradient for each group, and then the statistics in the order of `tags`."""
        if self.compiles and (compiled := self._compiled(batch)):
            # A CUDA graph writes over its results.
            return [result.clone() if self.captures else torch.from_numpy(result) for result in compiled(batch)]
        return self._in_torch(as_tensors(batch, self.device))

    def _differentiate(self, batch: Tensors) -> list[Tensor]:
        losses, statistics = self.loss(batch)
        self.tags = list(statistics)
        flat = []
        for loss, group in zip(losses, self.groups, strict=True):
            parts = torch.autograd.grad(loss, group, retain_graph=len(losses) > 1, materialize_grads=True)
            flat.append(torch.cat([part.reshape(-1) for part in parts]))
        return [*flat, torch.stack([value.detach() for value in statistics.values()])]

    def _in_torch(self, batch: Tensors) -> list[Tensor]:
        with bfloat16(self.lowered):
            return self._differentiate(batch)

    def _compiled(self, batch: Batch) -> Callable[[Batch], Sequence[Any]] | None:
        shapes = tuple([column.shape for column in batch.values()])
        with self.compiling:
            if shapes not in self.compiled and self.captures:
                example, tolerance = as_tensors(batch, self.device), 2e-2 if self.lowered else 1e-3
                self.compiled[shapes] = capture.checked_capture(self._in_torch, example, self.device, tolerance)
            elif shapes not in self.compiled:
                self.compiled[shapes] = checked_program(self._differentiate, self.read, batch, self.threads)
        return self.compiled[shapes]
