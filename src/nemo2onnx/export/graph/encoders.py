"""The encoder in each mode, from values to values. A target gives them their ports."""

from typing import NamedTuple

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import DROPPED_FRAMES, SUBSAMPLING, Geometry
from nemo2onnx.export.graph.builder import END, Builder
from nemo2onnx.export.graph.conformer import conformer
from nemo2onnx.export.graph.frame_layout import FRAMES, JoinedRows, Rows
from nemo2onnx.export.graph.full_context import FullContext
from nemo2onnx.export.graph.history import Caches, NoHistory
from nemo2onnx.export.graph.limited_context import LimitedContext
from nemo2onnx.export.graph.subsampling import subsample, subsampled_length

# The value [batch, frames, width] that prompt layers or a CTC decoder read. An encoder's error is measured there.
CONFORMER_OUTPUT = "conformer_output"


class Encoded(NamedTuple):
    frames: str  # [batch, width, frames]
    length: str  # int64 [batch]


def offline(g: Builder, model: Architecture, features: str, length: str) -> Encoded:
    x = subsample(g, model, features, end=length)
    length = subsampled_length(g, model, length)
    valid = g.op("Less", g.positions(x, 1), g.unsqueeze(length, 1))
    rows = JoinedRows(g, x)
    attention = FullContext(g, model, x, valid)
    return Encoded(conformer(g, model, x, rows, attention, NoHistory(g, model, rows, valid)), length)


def buffered(g: Builder, model: Architecture, geometry: Geometry, features: str) -> str:
    """Encode one window. It has no padding, so it needs no mask for that."""
    x = subsample(g, model, features)
    rows = Rows(g, 1, FRAMES)
    attention = LimitedContext(g, model, geometry, x, g.unsqueeze(g.positions(x, 1), 0))
    return conformer(g, model, x, rows, attention, NoHistory(g, model, rows))


def prompted(g: Builder, frames: str, prompt: str) -> str:
    """Condition each stream's frames, [batch, width, frames], on its own prompt, int64 [batch]."""
    hidden = g.linear(_output_layers_input(g, frames), "prompt.up")
    hidden = g.op("Relu", g.op("Add", hidden, g.op("Gather", g.weight("prompt.biases"), prompt)))
    return g.transpose(g.linear(hidden, "prompt.down"), 0, 2, 1)


def ctc_scores(g: Builder, frames: str) -> str:
    """Map [batch, width, frames] to log-probabilities [batch, frames, logits]."""
    return g.op("LogSoftmax", g.linear(_output_layers_input(g, frames), "ctc"), axis=-1)


def _output_layers_input(g: Builder, frames: str) -> str:
    return g.op("Transpose", frames, perm=(0, 2, 1), result=CONFORMER_OUTPUT)


def cached_step(
    g: Builder, model: Architecture, geometry: Geometry, x: str, caches: Caches, seen: str, count: str
) -> str:
    """Encode one step of subsampled frames, the first `count` of them valid, after `seen` others. Both are [batch]."""
    new = g.op("Expand", g.positions(x, 1), g.op("Concat", g.size(x, 0), g.ints(1), axis=0))
    keys = g.op("Concat", caches.cached_positions, new, axis=1)
    valid = g.op(
        "And",
        g.op("GreaterOrEqual", keys, g.unsqueeze(g.op("Neg", seen), 1)),
        g.op("Less", keys, g.unsqueeze(count, 1)),
    )
    attention = LimitedContext(g, model, geometry, x, keys, valid)
    return conformer(g, model, x, Rows(g, caches.batch, geometry.step + geometry.right), attention, caches)


def cache_aware(
    g: Builder, model: Architecture, geometry: Geometry, subsampled: str, length: str, caches: Caches, seen: str
) -> Encoded:
    """Encode a subsampled window of `length` mel frames, which opens with frames that the last step saw."""
    # Trimmed before the layers: the frame after these has read padding, and must not enter the caches.
    x = g.slice(subsampled, DROPPED_FRAMES, DROPPED_FRAMES + geometry.step, 1)
    count = g.op("Sub", subsampled_length(g, model, length), g.scalar(DROPPED_FRAMES))
    count = g.op("Min", count, g.scalar(geometry.step))
    return Encoded(cached_step(g, model, geometry, x, caches, seen, count), count)


def cached_buffer(
    g: Builder, model: Architecture, geometry: Geometry, window: str, caches: Caches, seen: str
) -> Encoded:
    """Encode only the chunk and look-ahead of a buffered window, [batch, mels, time], and return the chunk."""
    left, new = geometry.window_left * SUBSAMPLING, geometry.chunk + geometry.right
    heard = g.op("Min", g.op("Mul", seen, g.scalar(SUBSAMPLING)), g.scalar(left))
    x = g.slice(window, left - SUBSAMPLING, END, 2)  # subsampling reads one frame back
    if model.normalize:
        first = g.unsqueeze(g.op("Sub", g.scalar(left), heard), 1, 2)
        valid = g.cast(g.op("GreaterOrEqual", g.positions(window, 2), first), np.float32)
        x = _normalized(g, x, window, valid)
    end = g.op("Expand", g.scalar((new + 1) * SUBSAMPLING), g.size(x, 0))
    start = g.op("Where", g.op("Equal", seen, g.scalar(0)), g.scalar(SUBSAMPLING), g.scalar(0))
    x = g.slice(subsample(g, model, x, end, start), 1, new + 1, 1)
    frames = cached_step(g, model, geometry, x, caches, seen, g.op("Expand", g.scalar(new), g.size(x, 0)))
    return Encoded(g.slice(frames, 0, geometry.chunk, 2), g.op("Expand", g.scalar(geometry.chunk), g.size(x, 0)))


def _normalized(g: Builder, x: str, window: str, valid: str) -> str:
    """Normalise `x` by each mel's mean and deviation over the window's valid columns."""

    def total(values: str) -> str:
        return g.op("ReduceSum", values, g.ints(2))

    # Measured from the last column, so that a constant, such as digital silence, comes to exactly zero.
    last = g.slice(window, -1, END, 2)
    count = total(valid)
    shifted = g.op("Mul", g.op("Sub", window, last), valid)
    mean = g.op("Div", total(shifted), count)
    centred = g.op("Mul", g.op("Sub", shifted, mean), valid)
    variance = g.op("Div", total(g.op("Mul", centred, centred)), g.op("Sub", count, g.constant(1)))
    return g.op("Div", g.op("Sub", g.op("Sub", x, last), mean), g.op("Add", g.op("Sqrt", variance), g.constant(1e-5)))
