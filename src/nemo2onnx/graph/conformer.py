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
    blocks = _Blocks(g, model, x, positions, history)
    for layer, name in enumerate(outputs):
        x = g.op("Add", x, blocks.feed_forward(x, f"{name}.feed_forward1"))
        x = g.op("Add", x, blocks.attention(x, layer))
        x = g.op("Add", x, blocks.convolution(x, layer))
        x = g.op("Add", x, blocks.feed_forward(x, f"{name}.feed_forward2"))
        x = blocks.norm(x, f"{name}.norm", result=name)
    return g.transpose(x, 0, 2, 1)


class _Blocks:
    def __init__(self, g: Builder, model: Architecture, frames: str, positions: Positions, history: History) -> None:
        self.g, self.model, self.positions, self.history = g, model, positions, history
        self.neutral = [g.op("Expand", g.constant(value), g.size(frames, 1)) for value in (1, 0)]

    def norm(self, x: str, name: str, result: str = "") -> str:
        """Layer norm, with each frame as a channel. In sherpa-onnx's build, LayerNormalization is five times slower."""
        g = self.g
        x = g.op("InstanceNormalization", x, *self.neutral, epsilon=1e-5)
        return g.op("Add", g.op("Mul", x, g.weight(f"{name}.weight")), g.weight(f"{name}.bias"), result=result)

    def feed_forward(self, x: str, name: str) -> str:
        g = self.g
        return g.linear(g.swish(g.linear(self.norm(x, f"{name}.norm"), f"{name}.up")), f"{name}.down")

    def attention(self, x: str, layer: int) -> str:
        g, model, name = self.g, self.model, f"layers.{layer}.attention"
        x = self.norm(x, f"{name}.norm")
        query = g.transpose(g.reshape(g.linear(x, f"{name}.query"), 0, 0, model.heads, model.head_width), 0, 2, 1, 3)
        keys, values = self.history.keys_and_values(layer, x)
        by_position = self.positions.scores(g.op("Add", query, g.weight(f"{name}.position_bias")), name)
        by_content = g.op("MatMul", query, g.transpose(keys, 0, 1, 3, 2))
        mixed = g.op("MatMul", g.op("Softmax", g.op("Add", by_content, by_position), axis=-1), values)
        return g.linear(g.reshape(g.transpose(mixed, 0, 2, 1, 3), 0, 0, model.width), f"{name}.out")

    def convolution(self, x: str, layer: int) -> str:
        g, model, name = self.g, self.model, f"layers.{layer}.convolution"
        value, gate = g.split(g.linear(self.norm(x, f"{name}.norm"), f"{name}.up"), 2, axis=2)
        x = self.history.convolution_input(layer, g.unsqueeze(g.op("Mul", value, g.op("Sigmoid", gate)), 1))
        # As a channels-last image: ONNX Runtime merges both transposes into its blocked convolution.
        before, after = self.history.convolution_padding
        x = g.convolve(g.transpose(x, 0, 3, 1, 2), f"{name}.depthwise", group=model.width, pads=[0, before, 0, after])
        x = g.op("Squeeze", g.transpose(x, 0, 2, 3, 1), g.ints(1))
        if model.convolution_norm == "layer_norm":
            x = self.norm(x, f"{name}.depthwise_norm")
        return g.linear(g.swish(x), f"{name}.down")
