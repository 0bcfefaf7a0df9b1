"""The conformer layers. Every mode shares them, and differs only in its positions and its history."""

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.graph.builder import CONTRIB, Builder
from nemo2onnx.graph.history import Caches, History
from nemo2onnx.graph.positions import Positions
from nemo2onnx.graph.rows import FRAMES, STEP_FRAMES, Rows

EPSILON = 1e-5


def layer_outputs(model: Architecture) -> list[str]:
    """The names of the values that a diagnosis looks at, in order."""
    return ["subsampling", *(f"layers.{layer}" for layer in range(model.layers))]


def conformer(g: Builder, model: Architecture, subsampled: str, positions: Positions, history: History) -> str:
    """[batch, frames, bins x channels] to [batch, width, frames]."""
    first, *outputs = layer_outputs(model)
    rows = Rows(g, subsampled, STEP_FRAMES if isinstance(history, Caches) else FRAMES)
    blocks = _Blocks(g, model, rows, positions, history)
    x = rows.join(subsampled, model.subsampled_mels * model.subsampling_channels)
    x = g.op("Identity", g.linear(x, "subsampling.out"), result=first)
    for layer, name in enumerate(outputs):
        hidden = blocks.feed_forward(blocks.norm(x, f"{name}.feed_forward1.norm"), f"{name}.feed_forward1")
        normed, x = blocks.add(x, hidden, f"{name}.feed_forward1.down", f"{name}.attention.norm")
        normed, x = blocks.add(x, blocks.attention(normed, layer), f"{name}.attention.out", f"{name}.convolution.norm")
        hidden = blocks.convolution(normed, layer)
        normed, x = blocks.add(x, hidden, f"{name}.convolution.down", f"{name}.feed_forward2.norm")
        hidden = blocks.feed_forward(normed, f"{name}.feed_forward2")
        x, _ = blocks.add(x, hidden, f"{name}.feed_forward2.down", f"{name}.norm", result=name)
    return g.transpose(rows.by_stream(x, model.width), 0, 2, 1)


class _Blocks:
    """Each block stops short of its last matrix, which `add` applies."""

    def __init__(self, g: Builder, model: Architecture, rows: Rows, positions: Positions, history: History) -> None:
        self.g, self.model, self.rows, self.positions, self.history = g, model, rows, positions, history

    def add(self, x: str, hidden: str, matrix: str, norm: str, result: str = "") -> tuple[str, str]:
        """Project `hidden` onto the residual `x`. Returns the sum's norm, and the sum unless `result` ends a layer."""
        g, width = self.g, self.model.width
        self.rows.declare(hidden, len(g.weights[f"{matrix}.weight"]))
        inputs = [g.op("MatMul", hidden, g.weight(f"{matrix}.weight")), x, *self._affine(norm)]
        inputs += [g.weight(f"{matrix}.bias")] if f"{matrix}.bias" in g.weights else []
        normed = g.op("SkipLayerNormalization", *inputs, result=result, domain=CONTRIB, epsilon=EPSILON)
        if not result:
            g.nodes[-1].output.extend(["", "", x := self.rows.declare(f"{normed}_sum", width)])
        return self.rows.declare(normed, width), x

    def norm(self, x: str, name: str) -> str:
        """As the norm of x + x: in sherpa-onnx's build, LayerNormalization is several times slower."""
        normed = self.g.op("SkipLayerNormalization", x, x, *self._affine(name), domain=CONTRIB, epsilon=4 * EPSILON)
        return self.rows.declare(normed, self.model.width)

    def _affine(self, name: str) -> list[str]:
        return [self.g.weight(f"{name}.weight"), self.g.weight(f"{name}.bias")]

    def feed_forward(self, x: str, name: str) -> str:
        return self.g.swish(self.g.linear(x, f"{name}.up"))

    def attention(self, x: str, layer: int) -> str:
        g, model, name = self.g, self.model, f"layers.{layer}.attention"
        query = g.transpose(
            self.rows.by_stream(g.linear(x, f"{name}.query"), model.heads, model.head_width), 0, 2, 1, 3
        )
        keys, values = self.history.keys_and_values(layer, x, self.rows.by_stream)
        by_content = g.op("MatMul", query, g.transpose(keys, 0, 1, 3, 2))
        weights = g.op("Softmax", g.op("Add", by_content, self.positions.scores(query, name)), axis=-1)
        return self.rows.join(g.transpose(g.op("MatMul", weights, values), 0, 2, 1, 3), model.width)

    def convolution(self, x: str, layer: int) -> str:
        g, model, name = self.g, self.model, f"layers.{layer}.convolution"
        value, gate = g.split(g.linear(x, f"{name}.up"), 2, axis=2)
        x = self.rows.by_stream(g.op("Mul", value, g.op("Sigmoid", gate)), model.width, before=(1,))
        x = self.history.convolution_input(layer, x)
        # As a channels-last image: ONNX Runtime merges both transposes into its blocked convolution.
        before, after = self.history.convolution_padding
        x = g.convolve(g.transpose(x, 0, 3, 1, 2), f"{name}.depthwise", group=model.width, pads=[0, before, 0, after])
        x = self.rows.join(g.transpose(x, 0, 2, 3, 1), model.width)
        return g.swish(self.norm(x, f"{name}.depthwise_norm") if model.convolution_norm == "layer_norm" else x)
