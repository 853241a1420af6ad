"""Building an ONNX graph, a node at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from kernevo.errors import InputError

DOUBLE = TensorProto.DOUBLE

_MOST_BYTES = 2**31 - 2**26  # protobuf's limit, less room for all but the support vectors


class Graph:
    """Calling it adds a node and gives the name of its output. An argument that is not a name becomes a constant."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._bytes = 0

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise InputError("The model is past ONNX's limit of 2 GiB. Compress it first.")
        self.constants.append(numpy_helper.from_array(array, next(self.names)))
        return str(self.constants[-1].name)

    def __call__(self, op: str, *inputs: Any, out: str | None = None, **attributes: Any) -> str:
        out = out or next(self.names)
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, [out], **attributes))
        return out

    def function(self, name: str, value: str) -> str:
        """Applies the function that NumPy calls `name`.

        Older onnxruntimes lack a float64 cosine, so it uses the sine.
        """
        if name != "cos":
            return self(name.capitalize(), value)
        half = self("Sin", self("Mul", value, 0.5))
        return self("Sub", 1.0, self("Mul", self("Mul", half, half), 2.0))

    def real(self, flags: str) -> str:
        return self("Cast", flags, to=DOUBLE)

    def finished(self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)
