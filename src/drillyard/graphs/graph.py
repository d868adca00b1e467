"""An ONNX graph under construction.

The few messages that it needs are declared here, with the numbers of onnx.proto, since importing the `onnx` package
would add a third to the start of every run. The tests put each kind of model through that package's checker.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from drillyard import __version__
from drillyard.steps import Array
from drillyard.wire.schema import Proto, message_classes

OPSET, IR_VERSION = 9, 4  # The newest that every Unity package from 2.0 on reads.
ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int16": 5, "int32": 6, "int64": 7, "bool": 9, "float64": 11}

Shape = Sequence[int | str]

_TABLE = {
    "Model": "1 ir_version int64, 2 producer_name string, 3 producer_version string, 7 graph Graph, 8 opsets Opset[]",
    "Opset": "1 domain string, 2 version int64",
    "Graph": "1 node Node[], 2 name string, 5 initializer Tensor[], 11 input Value[], 12 output Value[]",
    "Node": "1 input string[], 2 output string[], 3 name string, 4 op_type string, 5 attribute Attribute[]",
    "Attribute": "1 name string, 2 f float, 3 i int64, 8 ints int64[], 20 type int32",
    "Tensor": "1 dims int64[], 2 data_type int32, 8 name string, 9 raw_data bytes",
    "Value": "1 name string, 2 type Type",
    "Type": "1 tensor_type TensorType",
    "TensorType": "1 elem_type int32, 2 shape Shape",
    "Shape": "1 dim Dimension[]",
    "Dimension": "1 dim_value int64, 2 dim_param string",
}
_CLASSES = message_classes(_TABLE, "proto2")


def _value(name: str, dtype: np.dtype[Any], shape: Shape | None) -> Proto:
    dimensions = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape or ()]
    tensor = {"elem_type": ELEMENT_TYPES[dtype.name], "shape": None if shape is None else {"dim": dimensions}}
    return _CLASSES["Value"](name=name, type={"tensor_type": tensor})


def _attribute(name: str, value: float | Sequence[int]) -> dict[str, Any]:
    field, kind = ("f", 1) if isinstance(value, float) else ("i", 2) if isinstance(value, int) else ("ints", 7)
    return {"name": name, field: value, "type": kind}


class Graph:
    def __init__(self) -> None:
        self.inputs: list[Proto] = []
        self.outputs: list[Proto] = []
        self.nodes: dict[str, Proto] = {}  # by the name of the result
        self.constants: dict[str, Array] = {}

    def input(self, name: str, dtype: np.dtype[Any], shape: Shape) -> str:
        self.inputs.append(_value(name, dtype, shape))
        return name

    def output(self, name: str, source: str, dtype: np.dtype[Any], shape: Shape | None) -> None:
        if source != name:
            self._node(name, "Identity", [source])
        self.outputs.append(_value(name, dtype, shape))

    def constant(self, value: Array, name: str = "") -> str:
        name = name or f"constant_{len(self.constants)}"
        self.constants[name] = np.array(value)
        return name

    def add(self, operator: str, *inputs: str, **attributes: float | Sequence[int]) -> str:
        listed = [_attribute(*item) for item in sorted(attributes.items())]
        return self._node(f"{operator}_{len(self.nodes)}", operator, inputs, attribute=listed)

    def _node(self, name: str, operator: str, inputs: Sequence[str], **more: Any) -> str:
        self.nodes[name] = _CLASSES["Node"](input=inputs, output=[name], name=name, op_type=operator, **more)
        return name

    def prune(self, *, inputs: bool) -> None:
        """Drops the nodes and constants that no output needs, and if asked, the inputs."""
        needed = {output.name for output in self.outputs}
        for name, node in reversed(self.nodes.items()):
            if name in needed:
                needed.update(node.input)
        self.nodes = {name: node for name, node in self.nodes.items() if name in needed}
        self.constants = {name: value for name, value in self.constants.items() if name in needed}
        self.inputs = [value for value in self.inputs if value.name in needed or not inputs]

    def serialised(self, fixed: Mapping[str, Array] | None = None) -> bytes:
        """Returns an `.onnx` file, in which the `fixed` inputs are constants."""
        model = _CLASSES["Model"](ir_version=IR_VERSION, producer_name="drillyard", producer_version=__version__)
        model.opsets.add(domain="", version=OPSET)
        graph, constants = model.graph, {**self.constants, **(fixed or {})}
        graph.name = "drillyard"
        graph.node.extend(self.nodes.values())
        graph.input.extend(value for value in self.inputs if value.name not in constants)
        graph.output.extend(self.outputs)
        for name, value in constants.items():
            kind = ELEMENT_TYPES[value.dtype.name]
            graph.initializer.add(dims=value.shape, data_type=kind, name=name, raw_data=value.tobytes())
        return bytes(model.SerializeToString())
