"""The conformer layers. Every mode shares them, and differs only in its attention and its history."""

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.export.graph.attention import Attention
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.frame_layout import Rows
from nemo2onnx.export.graph.history import History, ProjectedCaches
from nemo2onnx.export.graph.norms import FusedNorms, Norms


def layer_outputs(model: Architecture) -> list[str]:
    """Return the names of the values that a diagnosis looks at, in order."""
    return ["subsampling", *(f"layers.{layer}" for layer in range(model.layers))]


def conformer(
    g: Builder, model: Architecture, subsampled: str, rows: Rows, attention: Attention, history: History
) -> str:
    """Add the conformer, which maps [batch, frames, bins x channels] to [batch, width, frames]."""
    first, *outputs = layer_outputs(model)
    blocks = _Blocks(g, model, rows, attention, history)
    x = rows.join(subsampled, model.subsampled_mels * model.subsampling_channels)
    x = g.op("Identity", g.linear(x, "subsampling.out"), result=first)
    for layer, name in enumerate(outputs):
        hidden = blocks.feed_forward(blocks.norms.of(x, f"{name}.feed_forward1.norm"), f"{name}.feed_forward1")
        normed, x = blocks.add(x, hidden, f"{name}.feed_forward1.down", f"{name}.attention.norm")
        normed, x = blocks.add(x, blocks.attend(normed, layer), f"{name}.attention.out", f"{name}.convolution.norm")
        hidden = blocks.convolution(normed, layer)
        normed, x = blocks.add(x, hidden, f"{name}.convolution.down", f"{name}.feed_forward2.norm")
        hidden = blocks.feed_forward(normed, f"{name}.feed_forward2")
        x, _ = blocks.add(x, hidden, f"{name}.feed_forward2.down", f"{name}.norm", result=name)
    return g.transpose(rows.by_stream(x, model.width), 0, 2, 1)


class _Blocks:
    """Each block stops short of its last matrix, which `add` applies."""

    def __init__(self, g: Builder, model: Architecture, rows: Rows, attention: Attention, history: History) -> None:
        self.g = g
        self.model = model
        self.rows = rows
        self.attention = attention
        self.history = history
        self.norms = (FusedNorms if isinstance(history, ProjectedCaches) else Norms)(g, rows, model.width)

    def add(self, x: str, hidden: str, matrix: str, norm: str, result: str = "") -> tuple[str, str]:
        hidden = self.rows.declare(hidden, len(self.g.weights[f"{matrix}.weight"]))
        return self.norms.of_sum(x, hidden, matrix, norm, result)

    def feed_forward(self, x: str, name: str) -> str:
        return self.g.swish(self.g.linear(x, f"{name}.up"))

    def attend(self, x: str, layer: int) -> str:
        name = f"layers.{layer}.attention"
        width = self.model.width
        query = self.rows.by_stream(self.g.op("MatMul", x, self.g.weight(f"{name}.query.weight")), width)
        return self.rows.join(self.attention.attend(query, self.history.keys(layer, x), name), width)

    def convolution(self, x: str, layer: int) -> str:
        g = self.g
        model = self.model
        name = f"layers.{layer}.convolution"
        value, gate = g.split(g.linear(x, f"{name}.up"), 2, axis=2)
        x = g.unsqueeze(self.rows.by_stream(g.op("Mul", value, g.op("Sigmoid", gate)), model.width), 1)
        x = self.history.convolution_input(layer, x)
        # As a channels-last image: ONNX Runtime merges both transposes into its blocked convolution.
        before, after = self.history.convolution_padding
        x = g.convolve(g.transpose(x, 0, 3, 1, 2), f"{name}.depthwise", group=model.width, pads=[0, before, 0, after])
        x = self.rows.join(g.reshape(g.transpose(x, 0, 2, 3, 1), 0, -1, model.width), model.width)
        return g.swish(self.norms.of(x, f"{name}.depthwise_norm") if model.convolution_norm == "layer_norm" else x)
