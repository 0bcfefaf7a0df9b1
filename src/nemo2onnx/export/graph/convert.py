"""Convert NeMo's tensors to the layout that the graphs use, with every constant factor folded in.

Matrices become [inputs, outputs]. Each tensor is checked against the config, and none may be left over.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.export.graph.store import write_store

type Tensors = Iterator[tuple[str, Floats]]
BATCH_NORM_EPSILON = 1e-5
# The runtimes make their own features, and a hybrid's CTC branch is exported as a checkpoint of its own.
NOT_EXPORTED = ("preprocessor.", "ctc_decoder.")


def convert_weights(state: Mapping[str, Floats], architecture: Architecture, folder: Path) -> None:
    converter = _Converter(state, architecture)
    write_store(folder / "encoder.weights", converter.encoder())
    if not architecture.is_ctc:
        write_store(folder / "heads.weights", converter.heads())
    for name in state:
        if name not in converter.taken and not name.startswith(NOT_EXPORTED) and "num_batches_tracked" not in name:
            raise UserError(f"The checkpoint's weights hold {name}, which its config does not call for.")


def _linear(name: str, weight: Floats, bias: Floats | None, gain: float = 1.0) -> Tensors:
    yield f"{name}.weight", weight.reshape(len(weight), -1).T * np.float32(gain)
    if bias is not None:
        yield f"{name}.bias", bias * np.float32(gain)


class _Converter:
    def __init__(self, state: Mapping[str, Floats], architecture: Architecture) -> None:
        self.state = state
        self.model = architecture
        self.taken: set[str] = set()

    def take(self, name: str, *shape: int) -> Floats:
        if name not in self.state:
            raise UserError(f"The checkpoint's config calls for {name}, which its weights lack.")
        values = self.state[name]
        if values.shape != shape:
            raise UserError(f"{name} has shape {values.shape}, but the checkpoint's config implies {shape}.")
        if not np.isfinite(values).all():
            raise UserError(f"{name} holds NaN or infinity: the checkpoint is damaged, or its training diverged.")
        self.taken.add(name)
        return values

    def pair(self, source: str, *shape: int, bias: bool = True) -> tuple[Floats, Floats | None]:
        return self.take(f"{source}.weight", *shape), self.take(f"{source}.bias", shape[0]) if bias else None

    def copy(self, name: str, source: str, *shape: int) -> Tensors:
        yield f"{name}.weight", self.take(f"{source}.weight", *shape)
        yield f"{name}.bias", self.take(f"{source}.bias", shape[0])

    def encoder(self) -> Tensors:
        yield from self.subsampling()
        width = self.model.width
        hidden = self.model.feed_forward_width
        bias = self.model.bias
        for index in range(self.model.layers):
            name, source = f"layers.{index}", f"encoder.layers.{index}"
            for block in ("feed_forward1", "feed_forward2"):
                yield from self.copy(f"{name}.{block}.norm", f"{source}.norm_{block}", width)
                up = self.pair(f"{source}.{block}.linear1", hidden, width, bias=bias)
                down = self.pair(f"{source}.{block}.linear2", width, hidden, bias=bias)
                yield from _linear(f"{name}.{block}.up", *up)
                yield from _linear(f"{name}.{block}.down", *down, gain=0.5)
            yield from self.copy(f"{name}.attention.norm", f"{source}.norm_self_att", width)
            yield from self.attention(f"{name}.attention", f"{source}.self_attn")
            yield from self.copy(f"{name}.convolution.norm", f"{source}.norm_conv", width)
            yield from self.convolution(f"{name}.convolution", f"{source}.conv")
            yield from self.copy(f"{name}.norm", f"{source}.norm_out", width)
        if self.model.prompt_slots:
            yield from self.prompt()
        if self.model.is_ctc:
            yield from self.ctc()

    def ctc(self) -> Tensors:
        # Softmax ignores what every token's logit shares, so that is taken out before anything gets rounded.
        weight, bias = self.pair("decoder.decoder_layers.0", self.model.logits, self.model.width, 1)
        yield from _linear("ctc", weight - weight.mean(axis=0, dtype=np.float64).astype(np.float32), bias)

    def prompt(self) -> Tensors:
        # A one-hot prompt only picks a column of the first matrix, so each prompt becomes a bias.
        width = self.model.width
        source = "prompt_kernel"
        weight = self.take(f"{source}.0.weight", 2 * width, width + self.model.prompt_slots)
        yield from _linear("prompt.up", weight[:, :width], None)
        yield "prompt.biases", (weight[:, width:].T + self.take(f"{source}.0.bias", 2 * width))[:, None]
        yield from _linear("prompt.down", *self.pair(f"{source}.2", width, 2 * width))

    def subsampling(self) -> Tensors:
        model = self.model
        source = "encoder.pre_encode"
        channels, bins = model.subsampling_channels, model.subsampled_mels
        for level, index in enumerate((0, 2, 5)):
            yield from self.copy(f"subsampling.{level}.strided", f"{source}.conv.{index}", channels, 1, 3, 3)
            if level:
                pointwise = f"{source}.conv.{index + 1}"
                yield from self.copy(f"subsampling.{level}.pointwise", pointwise, channels, channels, 1, 1)
        weight, bias = self.pair(f"{source}.out", model.width, channels * bins)
        channels_last = weight.reshape(model.width, channels, bins).transpose(0, 2, 1)
        yield from _linear("subsampling.out", channels_last, bias, gain=model.width**0.5 if model.scale_input else 1)

    def attention(self, name: str, source: str) -> Tensors:
        width, heads, head_width = self.model.width, self.model.heads, self.model.head_width
        (query, query_bias), (key, _), (value, value_bias), (out, out_bias) = (
            self.pair(f"{source}.linear_{part}", width, width, bias=self.model.bias) for part in ("q", "k", "v", "out")
        )
        content, position = (self.take(f"{source}.pos_bias_{part}", heads, head_width) for part in "uv")
        scale = head_width**-0.5
        # The query carries the content bias; adding `position_bias` to it swaps that for the position bias.
        yield from _linear(f"{name}.query", query, content.ravel() + (0 if query_bias is None else query_bias), scale)
        yield f"{name}.position_bias", (position - content)[:, None] * np.float32(scale)
        yield from _linear(f"{name}.key_value", np.concatenate([key, value]), None)
        yield from _linear(f"{name}.position", *self.pair(f"{source}.linear_pos", width, width, bias=False))
        # Softmax ignores the keys' bias, and its weights sum to one, so the values' bias passes straight through.
        if value_bias is not None and out_bias is not None:
            out_bias = (out_bias + (out * value_bias.astype(np.float64)).sum(axis=1)).astype(np.float32)
        yield from _linear(f"{name}.out", out, out_bias)

    def convolution(self, name: str, source: str) -> Tensors:
        width = self.model.width
        bias = self.model.bias
        taps = sum(self.model.convolution_padding) + 1
        yield from _linear(f"{name}.up", *self.pair(f"{source}.pointwise_conv1", 2 * width, width, 1, bias=bias))
        kernel, offset = self.pair(f"{source}.depthwise_conv", width, 1, taps, bias=bias)
        offset = np.zeros(width, np.float32) if offset is None else offset
        if self.model.convolution_norm == "batch_norm":
            weight, shift, mean, variance = (
                self.take(f"{source}.batch_norm.{part}", width)
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            gain = np.divide(weight, np.sqrt(variance + np.float32(BATCH_NORM_EPSILON)), dtype=np.float32)
            kernel, offset = kernel * gain[:, None, None], (offset - mean) * gain + shift
        else:
            yield from self.copy(f"{name}.depthwise_norm", f"{source}.batch_norm", width)
        yield f"{name}.depthwise.weight", kernel[:, :, None]
        yield f"{name}.depthwise.bias", offset
        yield from _linear(f"{name}.down", *self.pair(f"{source}.pointwise_conv2", width, width, 1, bias=bias))

    def heads(self) -> Tensors:
        model = self.model
        hidden = self.model.predictor_width
        lstm = "decoder.prediction.dec_rnn.lstm"
        embedding = self.take("decoder.prediction.embed.weight", model.blank + 1, hidden).copy()
        embedding[model.blank] = 0  # searches start from blank, where NeMo starts from a zero vector
        yield "predictor.embedding.weight", embedding
        for layer in range(model.predictor_layers):
            from_input, from_state = (self.take(f"{lstm}.weight_{x}h_l{layer}", 4 * hidden, hidden) for x in "ih")
            input_bias, state_bias = (self.take(f"{lstm}.bias_{x}h_l{layer}", 4 * hidden) for x in "ih")
            yield from _linear(f"predictor.{layer}.input", from_input, input_bias + state_bias)
            yield from _linear(f"predictor.{layer}.state", from_state, None)
        yield from _linear("joint.frame", *self.pair("joint.enc", model.joint_width, model.width))
        yield from _linear("joint.prediction", *self.pair("joint.pred", model.joint_width, hidden))
        # The layer's index depends on whether dropout precedes it.
        out = "joint.joint_net.2" if "joint.joint_net.2.weight" in self.state else "joint.joint_net.1"
        weight, bias = self.pair(out, model.logits, model.joint_width)
        # What every token's logit shares can dwarf their differences, so it is kept apart from what gets rounded.
        shared, centred = weight[: model.blank + 1].mean(axis=0, dtype=np.float64).astype(np.float32), weight.copy()
        centred[: model.blank + 1] -= shared
        yield from _linear("joint.out", centred, bias)
        yield "joint.shared", shared[None, :, None]
