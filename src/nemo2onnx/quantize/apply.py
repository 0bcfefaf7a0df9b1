"""Carry out a plan: on the weights, once, and on each float graph that uses them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto

from nemo2onnx.arrays import Array, Floats
from nemo2onnx.graph.builder import Builder
from nemo2onnx.graph.rows import MANY_ROWS
from nemo2onnx.graph.store import Weights, write_store
from nemo2onnx.quantize.formats import FORMATS, Parts
from nemo2onnx.quantize.plan import LayerPlan, Layers, Plan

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
    """`weights` must hold the float stores and what `quantize_weights` wrote."""
    g = Builder(weights, prefix="q")
    g.inputs, g.outputs = list(model.graph.input), list(model.graph.output)
    g.declared = {value.name: value for value in model.graph.value_info}
    uses = {use.output: use for use in matrix_uses(model.graph)}
    in_norms = _gains_in_norms(model.graph, layers)
    prepared: dict[tuple[str, str], tuple[str, ...]] = {}
    for node in model.graph.node:
        if (owner := in_norms.get(node.output[0])) is not None:
            shrink = g.constant(1 / owner.channel_gains(len(weights[node.input[2]])))
            scaled = [g.op("Mul", affine, shrink) for affine in node.input[2:4]]
            g.nodes.append(copy(node))
            g.nodes[-1].input[2:4] = scaled
            continue
        use = uses.get(node.output[0])
        if use is None or (layer := layers[use.weight]).format == "float32":
            g.nodes.append(node)
            continue
        form, shape = FORMATS[layer.format], weights[use.weight].shape
        if (key := (use.input, repr(layer))) not in prepared:
            x, rows = use.input, next((name for name in MANY_ROWS if name in g.shape_of(use.input)), None)
            if layer.outliers and x not in in_norms:
                x = g.op("Mul", x, g.constant(1 / layer.channel_gains(shape[0])))
            prepared[key] = form.prepare(g, x, layer, rows)
        form.multiply(g, prepared[key], [g.weight(n) for n in part_names(use.weight, layer, precision).values()], shape)
        g.nodes[-1].output[0] = use.output
    needed = {name for node in g.nodes for name in node.input}
    g.initializers |= {tensor.name: tensor for tensor in model.graph.initializer if tensor.name in needed}
    return g.model(model.graph.name)


def _gains_in_norms(graph: GraphProto, layers: Layers) -> Layers:
    """The norms that only matrices with the same outliers read. Those norms scale the outliers down at no cost."""
    readers: defaultdict[str, list[LayerPlan | None]] = defaultdict(list)
    for node in graph.node:
        for value in node.input:
            layer = layers.get(node.input[1]) if node.op_type == "MatMul" else None
            readers[value].append(layer if layer and layer.format != "float32" else None)
    found = {}
    for value in (node.output[0] for node in graph.node if node.op_type == "SkipLayerNormalization"):
        first, *others = readers[value]
        if first and first.outliers and all(other and other.outliers == first.outliers for other in others):
            found[value] = first
    return found
