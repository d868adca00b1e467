"""Dense layers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def linear(inputs: int, outputs: int, gain: float = 1.0, *, deviation: float | None = None) -> nn.Linear:
    """A layer with zero biases and normal weights, whose deviation is gain / sqrt(inputs) unless it is given."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation or gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def xavier(inputs: int, outputs: int, heads: int = 1, gain: float = 1.0) -> nn.Linear:
    """Several Xavier-uniform layers on one input, as a single product."""
    layer = nn.Linear(inputs, heads * outputs)
    bound = gain * math.sqrt(6 / (inputs + outputs))
    nn.init.uniform_(layer.weight, -bound, bound)
    nn.init.zeros_(layer.bias)
    return layer


def swish_layers(inputs: int, width: int, count: int, gain: float = 1.0) -> nn.Sequential:
    sizes = [inputs, *[width] * count][:count]
    return nn.Sequential(*(part for size in sizes for part in (linear(size, width, gain), nn.SiLU())))


def layer_norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, 1)


def total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


class HyperLayer(nn.Module):
    """A dense layer whose weights are generated from a goal (Ha et al. 2017)."""

    def __init__(self, inputs: int, outputs: int, goal_size: int) -> None:
        super().__init__()
        self.goal = swish_layers(goal_size, outputs, 2)
        self.generator = nn.Linear(outputs, inputs * outputs)
        bound = 1 / math.sqrt(inputs * outputs)
        nn.init.uniform_(self.generator.weight, -bound, bound)
        nn.init.zeros_(self.generator.bias)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        weight = self.generator(layer_norm(self.goal(goal))).view(-1, x.shape[1], len(self.bias))
        return functional.silu(torch.bmm(x.unsqueeze(1), weight).squeeze(1) + self.bias)
