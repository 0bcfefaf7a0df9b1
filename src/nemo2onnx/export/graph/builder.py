"""A small vocabulary for writing ONNX graphs. Values are their names."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from nemo2onnx.export.graph.store import Weights

# Fixed, so that upgrading `onnx` never asks for a newer runtime.
IR_VERSION = 8
OPSET = 17
CONTRIB = "com.microsoft"
END = np.iinfo(np.int64).max


class Builder:
    def __init__(self, weights: Weights, prefix: str = "t", constant_prefix: str = "c") -> None:
        self.weights = weights
        self.prefix, self._constant_prefix = prefix, constant_prefix
        self.nodes: list[NodeProto] = []
        self.initializers: dict[str, TensorProto] = {}
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        self.declared: dict[str, ValueInfoProto] = {}
        self._made: dict[object, str] = {}

    def nested(self) -> Builder:
        """Return a builder for the body of the next node. It may read this graph's values, and shadows no name."""
        prefix = f"{self.prefix}{len(self.nodes)}_"
        return Builder(self.weights, prefix, f"{prefix}c")

    def input(self, name: str, dtype: DTypeLike, *shape: int | str) -> str:
        self.inputs.append(_port(name, dtype, shape))
        return name

    def output(self, value: str, name: str, dtype: DTypeLike, *shape: int | str) -> None:
        self.outputs.append(_port(self.op("Identity", value, result=name), dtype, shape))

    def declare(self, value: str, *shape: int | str) -> str:
        """State a float value's shape. ONNX Runtime plans its buffers in quadratic time where sizes have no names."""
        self.declared[value] = _port(value, np.float32, shape)
        return value

    def shape_of(self, value: str) -> list[int | str]:
        """Return the value's declared shape, or an empty list if it has none."""
        sizes = self.declared[value].type.tensor_type.shape.dim if value in self.declared else []
        return [size.dim_param or size.dim_value for size in sizes]

    def once(self, key: object, make: Callable[[], str]) -> str:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def op(self, kind: str, /, *inputs: str, result: str = "", **attributes: Any) -> str:
        result = result or f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [result], name=f"{kind}_{result}", **attributes))
        return result

    def split(self, value: str, parts: int, axis: int) -> list[str]:
        results = [f"{self.prefix}{len(self.nodes)}_{part}" for part in range(parts)]
        self.nodes.append(helper.make_node("Split", [value], results, name=f"Split_{results[0]}", axis=axis))
        return results

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        tensor = numpy_helper.from_array(np.asarray(values, dtype, order="C"))
        tensor.name = self._constant_prefix + hashlib.sha256(tensor.SerializeToString()).hexdigest()[:16]
        self.initializers[tensor.name] = tensor
        return tensor.name

    def ints(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def scalar(self, value: int) -> str:
        return self.constant(value, np.int64)

    def weight(self, name: str) -> str:
        self.initializers[name] = self.weights.reference(name)
        return name

    def cast(self, value: str, dtype: DTypeLike, result: str = "") -> str:
        return self.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), result=result)

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, self.ints(*shape))

    def unsqueeze(self, value: str, *axes: int) -> str:
        return self.op("Unsqueeze", value, self.ints(*axes))

    def transpose(self, value: str, *order: int) -> str:
        return self.op("Transpose", value, perm=order)

    def slice(self, value: str, start: int | str, end: int | str, axis: int) -> str:
        bounds = (self.ints(bound) if isinstance(bound, int) else bound for bound in (start, end))
        return self.op("Slice", value, *bounds, self.ints(axis))

    def size(self, value: str, axis: int) -> str:
        """Return one dimension, as a vector of one element."""
        return self.op("Shape", value, start=axis, end=axis + 1)

    def positions(self, value: str, axis: int) -> str:
        """Return 0, 1, 2 ... along one dimension."""
        return self.op("Range", self.scalar(0), self.op("Squeeze", self.size(value, axis)), self.scalar(1))

    def linear(self, value: str, name: str) -> str:
        product = self.op("MatMul", value, self.weight(f"{name}.weight"))
        return self.op("Add", product, self.weight(f"{name}.bias")) if f"{name}.bias" in self.weights else product

    def convolve(self, value: str, name: str, **attributes: Any) -> str:
        return self.op("Conv", value, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"), **attributes)

    def swish(self, value: str) -> str:
        return self.op("QuickGelu", value, domain=CONTRIB, alpha=1.0)

    def graph(self, name: str) -> GraphProto:
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, list(self.initializers.values()))
        graph.value_info.extend(self.declared.values())
        return graph

    def model(self, name: str) -> ModelProto:
        graph = self.graph(name)
        bodies = [inner for node in self.nodes for attribute in node.attribute for inner in attribute.g.node]
        domains = sorted({node.domain for node in (*self.nodes, *bodies)})
        opsets = [helper.make_opsetid(domain, 1 if domain else OPSET) for domain in domains]
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="nemo2onnx")


def _port(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
