"""The encoder in each mode, from values to values. A target gives them their ports."""

from typing import NamedTuple

import numpy as np

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.geometry import DROPPED_FRAMES, Geometry
from nemo2onnx.graph.builder import Builder
from nemo2onnx.graph.conformer import conformer
from nemo2onnx.graph.history import InputCaches, NoHistory, ProjectedCaches
from nemo2onnx.graph.positions import FullContext, LimitedContext
from nemo2onnx.graph.subsampling import subsample, subsampled_length


class Encoded(NamedTuple):
    frames: str  # [batch, width, frames]
    length: str  # int64 [batch]


def offline(g: Builder, model: Architecture, features: str, length: str) -> Encoded:
    x = subsample(g, model, features, end=length)
    length = subsampled_length(g, model, length)
    valid = g.op("Less", g.positions(x, 1), g.unsqueeze(length, 1))
    return Encoded(conformer(g, model, x, FullContext(g, model, x, valid), NoHistory(g, model, valid)), length)


def buffered(g: Builder, model: Architecture, geometry: Geometry, features: str) -> str:
    """One window at a time, with no padding, so it needs no mask for that."""
    x = subsample(g, model, features)
    positions = LimitedContext(g, model, geometry, x, g.positions(x, 1))
    return conformer(g, model, x, positions, NoHistory(g, model))


def prompted(g: Builder, encoded: Encoded, prompt: str) -> Encoded:
    """Condition each stream's frames on its own prompt, int64 [batch]."""
    hidden = g.linear(g.transpose(encoded.frames, 0, 2, 1), "prompt.up")
    hidden = g.op("Relu", g.op("Add", hidden, g.op("Gather", g.weight("prompt.biases"), prompt)))
    return Encoded(g.transpose(g.linear(hidden, "prompt.down"), 0, 2, 1), encoded.length)


def cached_step(
    g: Builder,
    model: Architecture,
    geometry: Geometry,
    subsampled: str,
    length: str,
    caches: ProjectedCaches | InputCaches,
    filled: str,
) -> tuple[Encoded, str]:
    """One step over a subsampled window of `length` mel frames. Also returns `filled`, the cached frames' count."""
    # Trimmed before the layers: the frame after these has read padding, and must not enter the caches.
    x = g.slice(subsampled, DROPPED_FRAMES, DROPPED_FRAMES + geometry.step, 1)
    count = g.op("Sub", subsampled_length(g, model, length), g.scalar(DROPPED_FRAMES))
    count = g.op("Min", count, g.scalar(geometry.step))
    keys = g.constant(np.arange(-geometry.left, geometry.step), np.int64)
    valid = g.op(
        "And",
        g.op("GreaterOrEqual", keys, g.unsqueeze(g.op("Neg", filled), 1)),
        g.op("Less", keys, g.unsqueeze(count, 1)),
    )
    frames = conformer(g, model, x, LimitedContext(g, model, geometry, x, keys, valid), caches)
    return Encoded(frames, count), g.op("Min", g.op("Add", filled, g.scalar(geometry.step)), g.scalar(geometry.left))
