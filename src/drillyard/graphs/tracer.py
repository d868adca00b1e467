"""Writes down, as an ONNX graph, the operators that torch runs, backward passes included.

Torch's own exporters are not used: the current one cannot write opset 9, and the older one is marked for removal.
"""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from drillyard.graphs.decompositions import DECOMPOSITIONS
from drillyard.graphs.graph import Graph
from drillyard.graphs.operators import TRANSLATIONS, Call, UnsupportedError

Result = TypeVar("Result")

SHAPE_ONLY = {"empty_like", "ones_like", "zeros_like", "new_zeros", "new_ones"}
_one_at_a_time = threading.RLock()  # Modes belong to a thread, but torch keeps a global note of them too.


def _place(tensor: Tensor) -> Hashable:
    """Identifies a tensor by its memory, since autograd hands back new objects for the tensors that it saved."""
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


class Tracer(TorchDispatchMode):
    """Follows the inputs through a function. Whatever does not depend on them becomes a constant."""

    def __init__(self, inputs: Mapping[str, Tensor], *, batched: Sequence[str] = ()) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph = Graph()
        self.names: dict[Hashable, str] = {}
        self.alive: list[Tensor] = []  # So that no address is used twice.
        for name, tensor in inputs.items():
            shape: list[int | str] = ["batch", *tensor.shape[1:]] if name in batched else [*tensor.shape]
            self._bind(tensor, self.graph.input(name, tensor.detach().numpy().dtype, shape))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Nothing here is compiled, and saying so spares a second of imports.

    def run(self, function: Callable[[], Result]) -> Result:
        with _one_at_a_time, self:
            return function()

    def name_of(self, tensor: Tensor) -> str:
        return self.names.get(_place(tensor)) or self.graph.constant(tensor.detach().numpy())

    def _bind(self, tensor: Tensor, name: str) -> None:
        self.names[_place(tensor)] = name
        self.alive.append(tensor)

    def _follows(self, argument: object) -> bool:
        if isinstance(argument, list | tuple):
            return any(map(self._follows, argument))
        return isinstance(argument, Tensor) and _place(argument) in self.names

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operator = func.overloadpacket.__name__
        if operator in SHAPE_ONLY or not self._follows([args, [*kwargs.values()]]):
            return func(*args, **kwargs)
        in_place = operator.endswith("_")
        if decomposition := DECOMPOSITIONS.get(operator.removesuffix("_")):
            results = self.run(lambda: decomposition(*args, **kwargs))
            if in_place:
                self._bind(args[0].copy_(results), self.name_of(results))
            return args[0] if in_place else results
        if operator.removesuffix("_") not in TRANSLATIONS:
            if (simpler := self.run(lambda: func.decompose(*args, **kwargs))) is NotImplemented:
                raise UnsupportedError(f"the operator {operator}")
            return simpler
        if in_place and not self._follows(args[0]):
            self._bind(args[0], self.name_of(args[0]))  # Its value is about to be overwritten.
        results = func(*args, **kwargs)
        result = results if isinstance(results, Tensor) else results[0]
        try:
            name = TRANSLATIONS[operator.removesuffix("_")](Call(self.graph, self.name_of, result), *args, **kwargs)
        except TypeError as error:
            raise UnsupportedError(f"these arguments of the operator {operator}") from error
        self._bind(result, name)
        return results
