"""Gradient steps: Adam over flat weights, with the gradient from ONNX Runtime where that is faster."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, cast

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.experience.tape import sensors
from drillyard.graphs import capture
from drillyard.graphs.program import Program, Tensors, as_tensors, checked_program
from drillyard.nets.crew import Crew
from drillyard.nets.precision import bfloat16
from drillyard.steps import Array

Losses: TypeAlias = tuple[Sequence[Tensor], Mapping[str, Tensor]]  # one loss per `Weights`, and statistics by tag

# Multiply-adds in a forward pass. Below this, torch's time goes into calling operators rather than running them.
SMALL_WORK = 40_000_000


def row_mean(values: Tensor, batch: Tensors) -> Tensor:
    """The mean of [rows, ...], leaving out any padding."""
    return (values * batch["weight"].view(-1, *[1] * (values.ndim - 1)) if "weight" in batch else values).mean()


class Weights:
    """Moves parameters into one flat tensor, so that updating or copying them all is a single operation."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(dict.fromkeys(parameters))
        self.flat = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        for parameter, part in zip(self.parameters, self.flat.split([p.numel() for p in self.parameters]), strict=True):
            parameter.data = part.view_as(parameter)


class Optimizer(nn.Module):
    """Descends `loss`, which may read any tensor of `network` but nothing else that changes.

    With `fixed_shapes`, every batch must be shaped like the first.
    """

    steps: Tensor
    moments: Tensor

    def __init__(
        self, loss: Callable[[Tensors], Losses], groups: Sequence[Weights], network: nn.Module, *, fixed_shapes: bool
    ) -> None:
        super().__init__()
        self.loss, self.groups = loss, groups
        self.read = [*network.parameters(), *network.buffers()]
        self.sizes = [len(group.flat) for group in groups]
        self.device = groups[0].flat.device
        self.register_buffer("steps", torch.zeros((), device=self.device))
        self.register_buffer("moments", torch.zeros(2, sum(self.sizes), device=self.device))
        self.state = [
            [group.flat for group in groups],
            *(list(moment.split(self.sizes)) for moment in self.moments),
        ]
        # Multiply-adds for one row, roughly: a convolution uses each of its weights at hundreds of places.
        convolved = sum(part.weight.numel() for part in network.modules() if isinstance(part, nn.Conv2d))
        self.row_work = sum(self.sizes) + 200 * convolved
        self.may_capture = fixed_shapes and capture.can_capture(self.device)
        self.may_trace = fixed_shapes and self.device.type == "cpu" and not convolved and not self.may_capture
        self.captured: capture.Capture | None = None
        self.lowered = False
        self.crew: Crew | None = None
        self.rows = 1  # the weight of this process's gradient among the crew's
        self.program: Program | None = None
        self.tags: list[str] = []
        self.history: list[Array | Tensor] = []

    def will_trace(self, rows: int) -> bool:
        return bool(
            self.program or self.captured or self.may_capture or (self.may_trace and rows * self.row_work < SMALL_WORK)
        )

    def gradients(self, batch: Tensors) -> list[Tensor]:
        """Returns a flat gradient for each group, and then the statistics."""
        losses, statistics = self.loss(batch)
        self.tags = list(statistics)
        flat = []
        for loss, group in zip(losses, self.groups, strict=True):
            parts = torch.autograd.grad(loss, group.parameters, retain_graph=len(losses) > 1, materialize_grads=True)
            flat.append(torch.cat([part.reshape(-1) for part in parts]))
        return [*flat, torch.stack([value.detach() for value in statistics.values()])]

    def _torch_gradients(self, batch: Tensors) -> list[Tensor]:
        with bfloat16(self.lowered):
            return self.gradients(batch)

    def _on_device(self, batch: Mapping[str, Array]) -> Sequence[Tensor]:
        if self.may_capture:
            example, tolerance = as_tensors(batch, self.device), 2e-2 if self.lowered else 1e-3
            self.captured = capture.checked_capture(self._torch_gradients, example, self.device, tolerance)
            self.may_capture = False
        if self.captured and self.captured.fits(batch):
            *gradients, statistics = self.captured(batch)
            return [*gradients, statistics.clone()]
        return self._torch_gradients(as_tensors(batch, self.device))

    def step(self, batch: Mapping[str, Array], learning_rate: float) -> None:
        if self.may_trace:
            if self.will_trace(max(len(array) for array in batch.values() if array.ndim)):
                self.program = checked_program(self.gradients, self.read, batch)
            self.may_trace = False
        if self.program:
            *arrays, statistics = self.program(batch)
            self.history.append(statistics)
            gradients = [torch.from_numpy(array) for array in arrays]
        else:
            *gradients, tensor = self._on_device(batch)
            self.history.append(tensor)
        if self.crew:  # The statistics too, since some of them steer later updates.
            *gradients, means_of_all = self.crew.average([*gradients, torch.as_tensor(self.history[-1])], self.rows)
            self.history[-1] = means_of_all.clone()
        weights, means, squares = self.state
        self.steps += 1
        # The kernel behind torch.optim.Adam(fused=True), whose Python side costs more than a small network's gradient.
        torch._fused_adam_(
            weights, gradients, means, squares, [], [self.steps] * len(weights),
            lr=learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip

    def statistics(self) -> dict[str, float]:
        """Returns the means since the last call."""
        history, self.history = self.history, []
        if not history:
            return {}
        rows = torch.stack(cast(list[Tensor], history)).cpu().numpy() if isinstance(history[0], Tensor) else history
        return dict(zip(self.tags, np.mean(rows, 0).tolist(), strict=True))


def slices(columns: Mapping[str, Array], count: int) -> list[slice]:
    """Cuts `count` rows into pieces for a pass without gradients, small enough to stay in the processor's cache."""
    size = max(32, min(1024, 2**20 // max(1, sum(sensor[0].size for sensor in sensors(columns)))))
    return [slice(start, start + size) for start in range(0, count, size)]
