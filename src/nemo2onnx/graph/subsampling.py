"""Three strided convolutions that turn eight mel frames into one encoder frame."""

from typing import Any

import numpy as np

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.graph.builder import Builder

LEVELS = 3


def subsampled_length(g: Builder, model: Architecture, length: str, levels: int = LEVELS) -> str:
    for _ in range(levels):
        length = g.op("Div", g.op("Add", length, g.scalar(2 if model.causal_subsampling else 1)), g.scalar(2))
    return length


def subsample(g: Builder, model: Architecture, features: str, end: str | None = None, start: str | None = None) -> str:
    """[batch, mels, time] to [batch, frames, bins x channels].

    Mel frames outside `start` to `end` ([batch] each) act as the convolutions' own zero padding, at every level.
    """
    before = 2 if model.causal_subsampling else 1
    stride: dict[str, Any] = {"strides": [2, 2], "pads": [before, before, 1, 1]}

    def inside(x: str, end: str, level: int) -> str:
        time = g.unsqueeze(g.positions(x, 2), 1)
        valid = g.op("Less", time, g.unsqueeze(subsampled_length(g, model, end, level), 1, 2, 3))
        if start is not None:
            first = g.unsqueeze(g.op("Div", start, g.scalar(2**level)), 1, 2, 3)
            valid = g.op("And", valid, g.op("GreaterOrEqual", time, first))
        return g.cast(valid, np.float32)

    x = g.unsqueeze(g.transpose(features, 0, 2, 1), 1)
    kernel, masked_levels = g.weight("subsampling.0.strided.weight"), {1, 2}
    if end is not None:
        x = g.op("Mul", x, mask := inside(x, end, 0))
        if start is None:
            # The first output is too large to mask cheaply. A second input channel drives its padding below zero.
            outside = g.op("Expand", g.op("Sub", g.constant(1), mask), g.op("Shape", x))
            middle_row = np.zeros((model.subsampling_channels, 1, 3, 3))
            middle_row[:, :, 1] = -1e30
            x, kernel = g.op("Concat", x, outside, axis=1), g.op("Concat", kernel, g.constant(middle_row), axis=1)
            masked_levels = {2}
    x = g.op("Relu", g.op("Conv", x, kernel, g.weight("subsampling.0.strided.bias"), **stride))
    for level in range(1, LEVELS):
        if end is not None and level in masked_levels:
            x = g.op("Mul", x, inside(x, end, level))
        x = g.convolve(x, f"subsampling.{level}.strided", group=model.subsampling_channels, **stride)
        x = g.op("Relu", g.convolve(x, f"subsampling.{level}.pointwise"))
    return g.reshape(g.transpose(x, 0, 2, 3, 1), 0, 0, model.subsampled_mels * model.subsampling_channels)
