"""An ONNX graph under construction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from drillyard import __version__
from drillyard.steps import Array

OPSET, IR_VERSION = 9, 4  # The newest that every Unity package from 2.0 on reads.

Shape = Sequence[int | str]


class Graph:
    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.nodes: dict[str, onnx.NodeProto] = {}  # by the name of the result
        self.constants: dict[str, Array] = {}

    def input(self, name: str, dtype: np.dtype[Any], shape: Shape) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))
        return name

    def output(self, name: str, source: str, dtype: np.dtype[Any], shape: Shape | None) -> None:
        if source != name:
            self.nodes[name] = helper.make_node("Identity", [source], [name], name)
        self.outputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))

    def constant(self, value: Array, name: str = "") -> str:
        name = name or f"constant_{len(self.constants)}"
        self.constants[name] = np.array(value)
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes[name] = helper.make_node(operator, inputs, [name], name, **attributes)
        return name

    def model(self) -> onnx.ModelProto:
        """Returns the graph without what no output needs. Every input stays."""
        needed = {output.name for output in self.outputs}
        for name, node in reversed(self.nodes.items()):
            if name in needed:
                needed.update(node.input)
        graph = helper.make_graph(
            [node for name, node in self.nodes.items() if name in needed],
            "drillyard",
            self.inputs,
            self.outputs,
            [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in needed],
        )
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="drillyard",
            producer_version=__version__,
        )
