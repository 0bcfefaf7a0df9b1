"""The conformer layers. Every mode shares them, and differs only in its positions and its history."""

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.graph.builder import Builder
from nemo2onnx.graph.history import History
from nemo2onnx.graph.positions import Positions


def layer_outputs(model: Architecture) -> list[str]:
    """The names of the values that a diagnosis looks at, in order."""
    return ["subsampling", *(f"layers.{layer}" for layer in range(model.layers))]


def conformer(g: Builder, model: Architecture, subsampled: str, positions: Positions, history: History) -> str:
    """[batch, frames, bins x channels] to [batch, width, frames]."""
    first, *outputs = layer_outputs(model)
    x = g.op("Identity", g.linear(subsampled, "subsampling.out"), result=first)
    for layer, name in enumerate(outputs):
        x = g.op("Add", x, _feed_forward(g, x, f"{name}.feed_forward1"))
        x = g.op("Add", x, _attention(g, model, x, layer, positions, history))
        x = g.op("Add", x, _convolution(g, model, x, layer, history))
        x = g.op("Add", x, _feed_forward(g, x, f"{name}.feed_forward2"))
        x = g.norm(x, f"{name}.norm", result=name)
    return g.transpose(x, 0, 2, 1)


def _feed_forward(g: Builder, x: str, name: str) -> str:
    return g.linear(g.swish(g.linear(g.norm(x, f"{name}.norm"), f"{name}.up")), f"{name}.down")


def _attention(g: Builder, model: Architecture, x: str, layer: int, positions: Positions, history: History) -> str:
    name = f"layers.{layer}.attention"
    x = g.norm(x, f"{name}.norm")
    query = g.transpose(g.reshape(g.linear(x, f"{name}.query"), 0, 0, model.heads, model.head_width), 0, 2, 1, 3)
    keys, values = history.keys_and_values(layer, x)
    by_position = positions.scores(g.op("Add", query, g.weight(f"{name}.position_bias")), name)
    by_content = g.op("MatMul", query, g.transpose(keys, 0, 1, 3, 2))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", by_content, by_position), axis=-1), values)
    return g.linear(g.reshape(g.transpose(mixed, 0, 2, 1, 3), 0, 0, model.width), f"{name}.out")


def _convolution(g: Builder, model: Architecture, x: str, layer: int, history: History) -> str:
    name = f"layers.{layer}.convolution"
    value, gate = g.split(g.linear(g.norm(x, f"{name}.norm"), f"{name}.up"), 2, axis=2)
    x = history.convolution_input(layer, g.unsqueeze(g.op("Mul", value, g.op("Sigmoid", gate)), 1))
    # As a channels-last image: ONNX Runtime merges both transposes into its blocked convolution.
    before, after = history.convolution_padding
    x = g.convolve(g.transpose(x, 0, 3, 1, 2), f"{name}.depthwise", group=model.width, pads=[0, before, 0, after])
    x = g.op("Squeeze", g.transpose(x, 0, 2, 3, 1), g.ints(1))
    if model.convolution_norm == "layer_norm":
        x = g.norm(x, f"{name}.depthwise_norm")
    return g.linear(g.swish(x), f"{name}.down")
