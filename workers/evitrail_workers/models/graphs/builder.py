"""Writes an ONNX graph as ordinary function calls."""

from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

# A value's name, or a constant.
Operand = Any
_VENDOR = "com.microsoft"
_OPSETS = [helper.make_opsetid("", 23), helper.make_opsetid(_VENDOR, 1)]


class Graph:
    """Takes one sequence as `ids` and `types`. States are [1, tokens, width] throughout."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(self, kind: str, count: int, *inputs: Operand, **attributes: Any) -> list[str]:
        """Add an operator with `count` outputs. "ms." marks one of ONNX Runtime's own."""
        outputs = [f"v{len(self._nodes)}_{place}" for place in range(count)]
        domain = _VENDOR if kind.startswith("ms.") else ""
        names = [self.value(operand) for operand in inputs]
        node = helper.make_node(
            kind.removeprefix("ms."), names, outputs, domain=domain, **attributes
        )
        self._nodes.append(node)
        return outputs

    def value(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def lookup(self, table: np.ndarray, ids: str) -> str:
        """Rows of an embedding table, which is stored at half size."""
        return self.op(
            "Cast", self.op("Gather", table.astype(np.float16), ids), to=TensorProto.FLOAT
        )

    def first_tokens(self, states: str, count: int | None) -> str:
        return states if count is None else self.op("Slice", states, [0], [count], [1])

    def model(self, outputs: list[str]) -> ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, [1, "tokens"])
            for name in ("ids", "types")
        ]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "encoder", inputs, results, self._constants)
        return helper.make_model(graph, opset_imports=_OPSETS, ir_version=10)
