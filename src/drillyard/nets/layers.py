"""Dense layers."""

import math
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

Module = TypeVar("Module", bound=nn.Module)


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


def reused(module: Module, times: int) -> Module:
    """Notes that each row passes through the module this many times, as it does for each pixel or entity."""
    for part in module.modules():
        vars(part)["uses"] = getattr(part, "uses", 1) * times
    return module


@torch.no_grad()
def measured(module: nn.Module, row: Tensor) -> Tensor:
    """Returns the module's result for a batch of one row, and notes at how many places each of its layers was used."""

    def note(layer: nn.Module, _: object, output: Tensor) -> None:
        vars(layer)["uses"] = output.numel() // len(cast(Tensor, layer.weight))

    layers = [part for part in module.modules() if isinstance(part, nn.Conv2d | nn.Linear)]
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(note))
        result: Tensor = module(row)
    return result


def convolves(network: nn.Module) -> bool:
    return any(isinstance(part, nn.Conv2d) for part in network.modules())


def is_traceable(network: nn.Module) -> bool:
    """ONNX has no operators for a convolution's gradient, and a traced graph cannot vary its sizes with the goals."""
    return not convolves(network) and not any(isinstance(part, HyperLayer) and part.wide for part in network.modules())


def row_work(network: nn.Module) -> int:
    """The multiply-adds in a forward pass of one row, roughly."""
    own = ((part, weight) for part in network.modules() for weight in part.parameters(recurse=False))
    return sum(getattr(part, "uses", 1) * weight.numel() for part, weight in own)


class _RowProducts(torch.autograd.Function):
    """[n, a, b] and [n, b] -> [n, a]. Torch's own gradient of this takes as long as the rest of the layer."""

    @staticmethod
    def forward(context: Any, matrices: Tensor, vectors: Tensor) -> Tensor:
        context.save_for_backward(matrices, vectors)
        return (vectors.unsqueeze(1) @ matrices.transpose(1, 2)).squeeze(1)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor]:
        matrices, vectors = context.saved_tensors
        return slope.unsqueeze(2) * vectors.unsqueeze(1), (slope.unsqueeze(1) @ matrices).squeeze(1)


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
        self.wide = outputs >= 64  # enough for the search for equal goals to pay

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        """silu(x W + bias), where W = the generator's weights times the goal's code, plus the generator's bias."""
        basis, code = self.generator.weight, None
        # A game mostly has a few goals, or one for each episode. Their own matrices are then a smaller basis.
        if self.wide and self.training and goal.is_cpu and not goal.requires_grad:
            distinct, which = goal.unique(dim=0, return_inverse=True)
            if 2 * len(distinct) < min(len(goal), len(self.bias)):
                basis, code = basis @ layer_norm(self.goal(distinct)).T, functional.one_hot(which, len(distinct))
        code = layer_norm(self.goal(goal)) if code is None else code
        terms = (x @ basis.view(x.shape[1], -1)).view(-1, len(self.bias), basis.shape[1])
        mixed: Tensor = _RowProducts.apply(terms, code.to(terms.dtype))  # type: ignore[no-untyped-call]
        return functional.silu(mixed + x @ self.generator.bias.view(x.shape[1], -1) + self.bias)
