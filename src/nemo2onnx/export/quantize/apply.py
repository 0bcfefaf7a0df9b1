"""Carry out a plan: on the weights, once, and on each float graph that uses them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto

from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.store import Weights, write_store
from nemo2onnx.export.quantize.formats import FORMATS, Parts, Sizes
from nemo2onnx.export.quantize.plan import LayerPlan, Layers, Plan

MOST_WORKERS = 4  # each holds several copies of a matrix


class Use(NamedTuple):
    """A constant matrix in a graph, and the values around it."""

    weight: str
    input: str
    output: str
    is_lookup: bool


def matrix_uses(graph: GraphProto) -> list[Use]:
    matrices = {t.name for t in graph.initializer if len(t.dims) == 2 and t.data_type == TensorProto.FLOAT}
    uses = []
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in matrices:
            uses.append(Use(node.input[1], node.input[0], node.output[0], is_lookup=False))
        elif node.op_type == "Gather" and node.input[0] in matrices:
            uses.append(Use(node.input[0], node.input[1], node.output[0], is_lookup=True))
    return uses


def encode_layer(matrix: Floats, layer: LayerPlan) -> Parts:
    if layer.outliers:
        matrix = matrix * layer.channel_gains(len(matrix))[:, None]
    return FORMATS[layer.format].encode(matrix)


def part_names(weight: str, layer: LayerPlan, precision: str) -> dict[str, str]:
    return {part: f"{weight}.{precision}.{part}" for part in FORMATS[layer.format].parts}


def quantize_weights(weights: Weights, plan: Plan, folder: Path) -> None:
    for precision, layers in plan.layers.items():
        write_store(folder / f"{precision}.weights", _encoded(weights, layers, precision))


def _encoded(weights: Weights, layers: Layers, precision: str) -> Iterator[tuple[str, Array]]:
    names = [name for name, layer in layers.items() if layer.format != "float32"]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_WORKERS)) as pool:
        for name, parts in zip(names, pool.map(lambda n: encode_layer(weights[n], layers[n]), names), strict=True):
            for part, stored_as in part_names(name, layers[name], precision).items():
                yield stored_as, parts[part]


def quantize_graph(model: ModelProto, weights: Weights, layers: Layers, precision: str) -> ModelProto:
    """Return the graph with its matrices quantized. `weights` must hold the float stores and the quantized ones."""
    g = Builder(weights, prefix="q")
    g.inputs, g.outputs = list(model.graph.input), list(model.graph.output)
    g.declared = {value.name: value for value in model.graph.value_info}
    uses = {use.output: use for use in matrix_uses(model.graph)}
    in_norms = _gains_in_norms(model.graph, weights, layers)
    shrunk = {
        name: g.op("Mul", name, g.constant(1 / layer.channel_gains(len(weights[name]))))
        for norm, layer in in_norms.values()
        for name in (f"{norm}.weight", f"{norm}.bias")
    }
    prepared: dict[tuple[str, str], tuple[str, ...]] = {}
    for node in model.graph.node:
        use = uses.get(node.output[0])
        if use is None or (layer := layers[use.weight]).format == "float32":
            g.nodes.append(copy(node))
            g.nodes[-1].input[:] = [shrunk.get(name, name) for name in node.input]
            continue
        form = FORMATS[layer.format]
        shape = g.shape_of(use.input)
        sizes = Sizes(shape[1] if shape[:1] == [1] else None, *weights[use.weight].shape)
        if (key := (use.input, repr(layer))) not in prepared:
            x = use.input
            if layer.outliers and x not in in_norms:
                x = g.op("Mul", x, g.constant(1 / layer.channel_gains(sizes.inputs)))
            prepared[key] = form.prepare(g, x, layer, sizes.rows)
        form.multiply(g, prepared[key], [g.weight(n) for n in part_names(use.weight, layer, precision).values()], sizes)
        g.nodes[-1].output[0] = use.output
    needed = {name for node in g.nodes for name in node.input}
    g.initializers |= {tensor.name: tensor for tensor in model.graph.initializer if tensor.name in needed}
    return g.model(model.graph.name)


def _gains_in_norms(graph: GraphProto, weights: Weights, layers: Layers) -> dict[str, tuple[str, LayerPlan]]:
    """Find, by output, the norms whose readers all share their outliers. Such a norm scales them down at no cost."""
    readers: defaultdict[str, list[LayerPlan | None]] = defaultdict(list)
    for node in graph.node:
        for value in node.input:
            layer = layers.get(node.input[1]) if node.op_type == "MatMul" else None
            readers[value].append(layer if layer and layer.format != "float32" else None)
    found = {}
    norms = {node.output[0]: x for node in graph.node for x in node.input if x.endswith("norm.bias")}
    for value, bias in norms.items():
        first, *others = readers[value]
        if first and first.outliers and all(other and other.outliers == first.outliers for other in others):
            found[value] = bias.removesuffix(".bias"), first
    return found
