"""Gradient steps: Adam over flat weights, on minibatches that devices and lanes share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.graphs.program import Tensors
from drillyard.nets.cores import Cores
from drillyard.nets.crew import Crew
from drillyard.nets.gradients import Batch, Gradients, Losses
from drillyard.nets.layers import row_work
from drillyard.steps import Array

Weighed: TypeAlias = tuple[list[Tensor], int]  # gradients and statistics, and the number of rows that they are from

# In multiply-adds of a forward pass. Each part has a fixed cost, which is far lower in ONNX Runtime than in torch.
LEAST_TRACED_PART, LEAST_PART = 8_000_000, 30_000_000  # From here on, two lanes are done sooner than one.
THRIFTY_PART = 100_000_000  # From here on, they also take little more of the processor's time in all.
MOST_TRACED_PART, MOST_PART = 100_000_000, 400_000_000  # These bound a step's memory, of which torch needs less.
# Every part reads all the weights and writes a whole gradient. It must use each this often to pay, and to do so fully.
LEAST_REUSE, AMPLE_REUSE = 32, 512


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
    """Descends `loss` on minibatches of about `rows` rows. `Gradients` says what the loss may do."""

    steps: Tensor
    moments: Tensor

    def __init__(
        self,
        loss: Callable[[Tensors], Losses],
        groups: Sequence[Weights],
        network: nn.Module,
        cores: Cores,
        rows: int,
        *,
        fixed_shapes: bool,
        pure: bool,
        alone: bool,
        lowered: bool,
    ) -> None:
        """Only a `pure` loss, which is a mean over rows and has no state but its network's, is compiled or cut up.

        `alone` says that no other network could learn in the second lane meanwhile, and `lowered` asks for bfloat16.
        """
        super().__init__()
        sizes, device, work = [len(group.flat) for group in groups], groups[0].flat.device, rows * row_work(network)
        self.register_buffer("steps", torch.zeros((), device=device))
        self.register_buffer("moments", torch.zeros(2, sum(sizes), device=device))
        self.state = [[group.flat for group in groups], *(list(moment.split(sizes)) for moment in self.moments)]
        parameters = [group.parameters for group in groups]
        self.gradients = Gradients(loss, parameters, network, work, cores.threads, fixed_shapes and pure, lowered)
        least, most = (LEAST_PART if alone else THRIFTY_PART), MOST_PART * cores.threads
        if self.gradients.compiles:
            least, most = LEAST_TRACED_PART, MOST_TRACED_PART
        self.cores, self.pure, self.parts = cores, pure, 1
        if pure and device.type == "cpu" and work >= cores.lanes * max(least, LEAST_REUSE * sum(sizes)):
            self.parts = cores.lanes * max(1, work // (cores.lanes * max(most, AMPLE_REUSE * sum(sizes))))
        self.crew: Crew | None = None
        self.history: list[Tensor] = []

    def step(self, gather: Callable[[slice], Batch], lengths: Array, learning_rate: float) -> None:
        """Takes a minibatch of sequences with these `lengths`. `gather` returns the batch for a slice of them."""
        share = self.crew.share(len(lengths)) if self.crew else range(len(lengths))

        def lane(parts: list[slice]) -> Weighed:
            return _weighted_mean((self.gradients(gather(part)), int(lengths[part].sum())) for part in parts)

        results, rows = _weighted_mean(self.cores.map(lane, _lanes(share, self.parts)))
        # The statistics are averaged too, since some of them steer later updates.
        *gradients, statistics = self.crew.average(results, rows) if self.crew else results
        self.history.append(statistics)
        weights, means, squares = self.state
        self.steps.add_(1)
        # The kernel behind torch.optim.Adam(fused=True), whose Python side costs more than a small network's gradient.
        torch._fused_adam_(
            weights, gradients, means, squares, [], [self.steps] * len(weights),
            lr=learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0, amsgrad=False, maximize=False,
        )  # fmt: skip

    def step_on_rows(self, batch: Batch, rows: int, learning_rate: float) -> None:
        """Takes a minibatch that has been gathered whole."""
        if self.pure:
            self.step(lambda part: {name: column[part] for name, column in batch.items()}, np.ones(rows), learning_rate)
        else:
            self.step(lambda _: batch, np.ones(1), learning_rate)

    def statistics(self, absolute: Collection[str] = ()) -> dict[str, float]:
        """Returns the means since the last call. For the `absolute` tags, they are means of each step's size."""
        history, self.history = self.history, []
        steps = zip(self.gradients.tags, torch.stack(history).cpu().numpy().T, strict=True) if history else ()
        return {tag: float((np.abs(values) if tag in absolute else values).mean()) for tag, values in steps}


@cache
def _lanes(share: range, parts: int) -> list[list[slice]]:
    """Cuts the sequences into nearly equal parts, and gives half of those to each lane."""
    parts = min(parts, len(share))
    cut = [slice(*ends) for ends in pairwise(share.start + len(share) * i // parts for i in range(parts + 1))]
    return [cut[: parts // 2], cut[parts // 2 :]] if parts > 1 else [cut]


def _weighted_mean(terms: Iterable[Weighed]) -> Weighed:
    """Returns the mean, which takes the place of the first term, and the sum of the weights."""
    means, total = next(terms := iter(terms))
    for tensors, weight in terms:
        total += weight
        for mean, tensor in zip(means, tensors, strict=True):
            mean.lerp_(tensor, weight / total)
    return means, total
