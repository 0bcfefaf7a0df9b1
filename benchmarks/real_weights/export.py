"""A torch encoder as the quantizer wants it: a float graph whose matrices lie in a store."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper

from nemo2onnx.arrays import Floats
from nemo2onnx.graph.builder import OPSET
from nemo2onnx.graph.store import Weights, write_store
from nemo2onnx.quantize.apply import matrix_uses


def export(encoder: torch.nn.Module, example: Floats, any_length: bool, path: Path) -> None:
    """Writes the graph to `path`, and `float.weights` beside it."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracer remarks on every shape check
        torch.onnx.export(
            encoder,
            (torch.from_numpy(example),),
            buffer,
            dynamo=False,
            opset_version=OPSET,
            input_names=["features"],
            output_names=["frames"],
            dynamic_axes={"features": {1: "length"}} if any_length else None,
        )
    model = onnx.load_from_string(buffer.getvalue())
    # The exporter numbers its matrices. Their layers' names make a plan readable.
    uses = {use.output: use.weight for use in matrix_uses(model.graph) if not use.is_lookup}
    names = {weight: output.strip("/").rpartition("/")[0].replace("/", ".") for output, weight in uses.items()}
    for node in model.graph.node:
        if node.output[0] in uses:
            node.input[1] = names[node.input[1]]
    matrices = [tensor for tensor in model.graph.initializer if tensor.name in names]
    write_store(path.with_name("float.weights"), ((names[t.name], numpy_helper.to_array(t)) for t in matrices))
    weights = Weights(path.parent)
    for tensor in matrices:
        tensor.CopyFrom(weights.reference(names[tensor.name]))
    path.write_bytes(model.SerializeToString())
