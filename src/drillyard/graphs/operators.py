"""How torch's operators are spelt in ONNX opset 9.

Only the first axis of a tensor may depend on the batch size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drillyard.graphs.graph import ELEMENT_TYPES, Graph


class UnsupportedError(Exception):
    """The traced function does something that has no translation."""


@dataclass(frozen=True, slots=True)
class Call:
    """One operator call being translated."""

    graph: Graph
    name_of: Callable[[Tensor], str]
    result: Tensor

    def add(self, operator: str, *operands: Tensor | float | str, **attributes: Any) -> str:
        return self.graph.add(operator, *map(self.name, operands), **attributes)

    def name(self, operand: Tensor | float | str) -> str:
        if isinstance(operand, Tensor):
            return self.name_of(operand)
        return operand if isinstance(operand, str) else self.graph.constant(np.array(operand, np.float32))

    def integers(self, values: Sequence[int]) -> str:
        return self.graph.constant(np.array(values, np.int64))

    def cast(self, x: Tensor | float) -> str:
        """Names an operand as the result's type; ONNX promotes nothing by itself."""
        dtype = torch.empty(0, dtype=self.result.dtype).numpy().dtype
        if not isinstance(x, Tensor):
            return self.graph.constant(np.array(x, dtype))
        same = x.dtype == self.result.dtype
        return self.name(x) if same else self.add("Cast", x, to=ELEMENT_TYPES[dtype.name])

    def reshape(self, x: Tensor | str) -> str:
        return self.add("Reshape", x, self.integers([-1, *self.result.shape[1:]] if self.result.ndim else []))


Translation = Callable[..., str]


def _plain(operator: str) -> Translation:
    return lambda call, *operands: call.add(operator, *operands)


def _arithmetic(operator: str) -> Translation:
    def translate(call: Call, a: Tensor, b: Tensor | float, alpha: float = 1) -> str:
        return call.add(operator, call.cast(a), call.cast(b) if alpha == 1 else call.add("Mul", call.cast(b), alpha))

    return translate


def _reduction(operator: str) -> Translation:
    def translate(call: Call, x: Tensor, axes: Sequence[int] = (), keepdim: bool = False, dtype: None = None) -> str:
        chosen = sorted(axis % x.ndim for axis in axes or range(x.ndim))
        return call.add(operator, call.cast(x), axes=chosen, keepdims=int(keepdim)) if x.ndim else call.name(x)

    return translate


def _softmax(operator: str) -> Translation:
    def translate(call: Call, x: Tensor, axis: int, _: bool) -> str:
        if axis % x.ndim == x.ndim - 1:
            return call.add(operator, x, axis=x.ndim - 1)
        order = list(range(x.ndim))  # Opset 9 would flatten the later axes into this one, so it is moved to the end.
        order[axis], order[-1] = order[-1], order[axis]
        return call.add("Transpose", call.add(operator, _permute(call, x, order), axis=x.ndim - 1), perm=order)

    return translate


def _reshape(call: Call, x: Tensor, *_: object) -> str:
    return call.name(x) if x.shape == call.result.shape else call.reshape(x)


def _transpose(call: Call, x: Tensor, a: int = 0, b: int = -1) -> str:
    order = list(range(x.ndim))
    order[a], order[b] = order[b], order[a]
    return _permute(call, x, order)


def _permute(call: Call, x: Tensor, order: Sequence[int]) -> str:
    order = [axis % x.ndim for axis in order]
    name = call.name(x)
    if (earlier := call.graph.nodes.get(name)) and earlier.op_type == "Transpose":
        name, order = earlier.input[0], [earlier.attribute[0].ints[axis] for axis in order]
    return name if order == sorted(order) else call.add("Transpose", name, perm=order)


def _addmm(call: Call, bias: Tensor | float, a: Tensor, b: Tensor, beta: float = 1) -> str:
    operands, flags = [], {}
    for flag, matrix in ("transA", a), ("transB", b):
        name = call.name(matrix)
        earlier = call.graph.nodes.get(name)
        flags[flag] = int(earlier is not None and earlier.op_type == "Transpose")
        operands.append(earlier.input[0] if earlier and flags[flag] else name)
    if operands[1] in call.graph.constants:  # The form in which Unity's importers know a dense layer.
        operands[1], flags["transB"] = call.graph.constant(call.graph.constants[operands[1]].T), 1
        bias, beta = torch.zeros(b.shape[1]) + beta * bias, 1
    return call.add("Gemm", *operands, bias, alpha=1.0, beta=float(beta), **flags)


def _expand(call: Call, x: Tensor, *_: object) -> str:
    if x.shape == call.result.shape:
        return call.name(x)
    before = (1,) * (call.result.ndim - x.ndim) + tuple(x.shape)
    grown = [1 if old == new else new for old, new in zip(before, call.result.shape, strict=True)]
    return call.add("Expand", x, call.integers(grown))


def _slice(call: Call, x: Tensor, axis: int = 0, start: int | None = 0, end: int | None = None, step: int = 1) -> str:
    if step != 1:
        raise UnsupportedError("a slice with a step")
    if x.shape == call.result.shape:
        return call.name(x)
    start, end, _ = slice(start, end).indices(x.shape[axis])
    return call.add("Slice", x, axes=[axis % x.ndim], starts=[start], ends=[end])


def _pad_slice(call: Call, x: Tensor, shape: Sequence[int], axis: int, start: int, end: int, step: int) -> str:
    start, end, _ = slice(start, end).indices(shape[axis])
    pads = np.zeros((2, x.ndim), int)
    pads[:, axis] = start, shape[axis] - end
    return call.add("Pad", x, pads=pads.ravel().tolist())


def _concat(call: Call, parts: Sequence[Tensor], axis: int = 0) -> str:
    names = [call.cast(part) for part in parts if part.numel()]
    return names[0] if len(names) == 1 else call.add("Concat", *names, axis=axis % call.result.ndim)


def _clamp(call: Call, x: Tensor, low: Tensor | float | None = None, high: Tensor | float | None = None) -> str:
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        bounds = {key: float(bound) for key, bound in (("min", low), ("max", high)) if bound is not None}
        return call.add("Clip", x, **bounds)
    raised = call.name(x) if low is None else call.add("Max", x, low)
    return raised if high is None else call.add("Min", raised, high)


def _convolution(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> str:
    strides, padding, dilations, transposed, _, groups = options
    if transposed:
        raise UnsupportedError("a transposed convolution")
    window = {"kernel_shape": weight.shape[2:], "strides": strides, "pads": padding * 2, "dilations": dilations}
    return call.add("Conv", x, weight, *[] if bias is None else [bias], group=groups, **window)


def _max_pool(
    call: Call, x: Tensor, kernel: list[int], strides: Sequence[int] = (), pads: Sequence[int] = (0, 0)
) -> str:
    return call.add("MaxPool", x, kernel_shape=kernel, strides=strides or kernel, pads=[*pads, *pads])


def _average_pool(call: Call, x: Tensor, kernel: list[int], strides: Sequence[int] = ()) -> str:
    return call.add("AveragePool", x, kernel_shape=kernel, strides=strides or kernel)


def _softplus(call: Call, x: Tensor, beta: float = 1, _: float = 20) -> str:
    if beta == 1:
        return call.add("Softplus", x)
    return call.add("Div", call.add("Softplus", call.add("Mul", x, beta)), beta)


def _elu(call: Call, x: Tensor, alpha: float = 1, scale: float = 1) -> str:
    name = call.add("Elu", x, alpha=float(alpha))
    return name if scale == 1 else call.add("Mul", name, scale)


TRANSLATIONS: dict[str, Translation] = {
    **{name: _plain(name.title()) for name in ("abs", "cos", "exp", "log", "neg", "reciprocal", "relu", "sin")},
    **{name: _plain(name.title()) for name in ("sigmoid", "sign", "sqrt", "tanh", "where")},
    **{name: _arithmetic(name.title()) for name in ("add", "sub", "mul", "div", "pow")},
    **dict.fromkeys(("view", "_unsafe_view", "squeeze", "unsqueeze"), _reshape),
    **dict.fromkeys(("alias", "clone", "detach", "_to_copy"), lambda call, x, **_: call.cast(x)),
    "rsub": lambda call, a, b: call.add("Sub", call.cast(b), call.cast(a)),
    "minimum": _plain("Min"),
    "maximum": _plain("Max"),
    "lt": _plain("Less"),
    "gt": _plain("Greater"),
    "logical_not": _plain("Not"),
    "logical_and": _plain("And"),
    "clamp": _clamp,
    "softplus": _softplus,
    "leaky_relu": lambda call, x, slope=0.01: call.add("LeakyRelu", x, alpha=float(slope)),
    "elu": _elu,
    "sum": _reduction("ReduceSum"),
    "mean": _reduction("ReduceMean"),
    "amax": _reduction("ReduceMax"),
    "_softmax": _softmax("Softmax"),
    "_log_softmax": _softmax("LogSoftmax"),
    "argmax": lambda call, x, axis, keepdim=False: call.add("ArgMax", x, axis=axis % x.ndim, keepdims=int(keepdim)),
    "t": _transpose,
    "transpose": _transpose,
    "permute": _permute,
    "expand": _expand,
    "slice": _slice,
    "slice_backward": _pad_slice,
    "cat": _concat,
    "addmm": _addmm,
    "mm": lambda call, a, b: _addmm(call, 0.0, a, b, beta=0),
    "bmm": _plain("MatMul"),
    "convolution": _convolution,
    "max_pool2d_with_indices": _max_pool,
    "avg_pool2d": _average_pool,
    "randn_like": lambda call, x, **_: call.add("RandomNormalLike", x, dtype=ELEMENT_TYPES["float32"]),
    "multinomial": lambda call, p, count, *_: call.add(
        "Multinomial", call.add("Log", p), dtype=ELEMENT_TYPES["int64"], sample_size=count
    ),
}
