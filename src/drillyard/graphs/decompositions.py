"""Torch operators that ONNX opset 9 lacks, restated in simpler ones that `operators.py` can translate."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def _split(x: Tensor, sizes: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    ends = [*range(sizes, x.shape[axis], sizes), x.shape[axis]] if isinstance(sizes, int) else np.cumsum(sizes).tolist()
    return [x.narrow(axis, start, end - start) for start, end in zip([0, *ends], ends, strict=False)]


def _layer_norm(x: Tensor, shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    axes = list(range(-len(shape), 0))
    mean = x.mean(axes, keepdim=True)
    centred = x - mean
    deviation = ((centred * centred).mean(axes, keepdim=True) + eps).sqrt()
    y = centred / deviation
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, mean, deviation.reciprocal()


def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, variance: Tensor, *rest: float
) -> Any:
    scale = (1 if weight is None else weight) / (variance + rest[-1]).sqrt()
    shift = (0 if bias is None else bias) - mean * scale
    shape = (-1, *[1] * (x.ndim - 2))
    return x * scale.view(shape) + shift.view(shape), mean.new_empty(0), mean.new_empty(0)


def _gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + ((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)).tanh())  # type: ignore[no-any-return]
    # Barracuda has no Erf. This is the normal distribution's tail to within 1e-7 (Abramowitz and Stegun 26.2.17).
    t = (1 + 0.2316419 * x.abs()).reciprocal()
    series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return x.relu() - x.abs() * series * (-0.5 * x * x).exp() * 0.3989422804


def _silu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()  # ONNX Runtime merges this and x * gate with the same nodes of the forward pass.
    y = x * gate
    return gradient * (y + gate - y * gate)


def _layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: Sequence[int], mean: Tensor, scale: Tensor, weight: Tensor | None, *_: object
) -> Any:
    axes, rows, y = list(range(-len(shape), 0)), list(range(x.ndim - len(shape))), (x - mean) * scale
    own = gradient if weight is None else gradient * weight
    slope = (own - own.mean(axes, keepdim=True) - y * (own * y).mean(axes, keepdim=True)) * scale
    return slope, (gradient * y).sum(rows), gradient.sum(rows)


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "silu": lambda x: x * x.sigmoid(),
    "gelu": _gelu,
    "mish": lambda x: x * torch.nn.functional.softplus(x).tanh(),
    "_prelu_kernel": lambda x, slope: x.relu() - slope * (-x).relu(),
    "rsqrt": lambda x: x.sqrt().reciprocal(),
    "hardtanh": lambda x, low=-1, high=1: x.clamp(low, high),
    "le": lambda a, b: (a > b).logical_not(),
    "ge": lambda a, b: (a < b).logical_not(),
    "select": lambda x, axis, index: x.narrow(axis, index, 1).squeeze(axis),
    "stack": lambda parts, axis=0: torch.cat([part.unsqueeze(axis) for part in parts], axis),
    "unbind": lambda x, axis=0: [part.squeeze(axis) for part in x.split(1, axis)],
    "split": _split,
    "unsafe_split": _split,
    "split_with_sizes": _split,
    "native_layer_norm": _layer_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "leaky_relu_backward": lambda gradient, x, slope, _: torch.where(x > 0, gradient, gradient * slope),
    "_softmax_backward_data": lambda gradient, y, axis, _: y * (gradient - (gradient * y).sum(axis, keepdim=True)),
    "silu_backward": _silu_backward,
    "softplus_backward": lambda gradient, x, beta, _: gradient * (x if beta == 1 else beta * x).sigmoid(),
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid_backward": lambda gradient, y: gradient * y * (1 - y),
    "_log_softmax_backward_data": lambda gradient, y, axis, _: gradient - y.exp() * gradient.sum(axis, keepdim=True),
}
