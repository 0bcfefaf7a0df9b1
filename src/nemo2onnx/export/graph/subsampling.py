"""Three strided convolutions that turn eight mel frames into one encoder frame."""

from typing import Any

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.export.graph.builder import Builder

LEVELS = 3


def subsampled_length(g: Builder, model: Architecture, length: str, levels: int = LEVELS) -> str:
    for _ in range(levels):
        length = g.op("Div", g.op("Add", length, g.scalar(2 if model.causal_subsampling else 1)), g.scalar(2))
    return length


def subsample(g: Builder, model: Architecture, features: str, end: str | None = None, start: str | None = None) -> str:
    """Map [batch, mels, time] to [batch, frames, bins x channels].

    Mel frames outside `start` to `end` ([batch] each) act as the convolutions' own zero padding, at every level.
    """
    before = 2 if model.causal_subsampling else 1
    stride: dict[str, Any] = {"strides": [2, 2], "pads": [before, before, 1, 1]}

    def outside(x: str, end: str, level: int) -> list[str]:
        """Mark the times after the end, and those before any start, as [batch, 1, time, 1]."""
        time = g.unsqueeze(g.positions(x, 2), 1)
        sides = [g.op("GreaterOrEqual", time, g.unsqueeze(subsampled_length(g, model, end, level), 1, 2, 3))]
        if start is not None:
            sides.append(g.op("Less", time, g.unsqueeze(g.op("Div", start, g.scalar(2**level)), 1, 2, 3)))
        return [g.cast(side, np.float32) for side in sides]

    def masked(x: str, sides: list[str]) -> str:
        return g.op("Mul", x, g.op("Sub", g.constant(1), g.op("Max", *sides)))

    x = g.unsqueeze(g.transpose(features, 0, 2, 1), 1)
    kernel = g.weight("subsampling.0.strided.weight")
    if end is not None:
        # The first output is too large to mask cheaply. An input channel for each side drives its padding below zero.
        sides = outside(x, end, 0)
        taps = np.zeros((model.subsampling_channels, len(sides), 3, 3))
        # An output is past the end if its middle row is, and before the start if the row at twice its time is.
        for side, row in enumerate((1, before)[: len(sides)]):
            taps[:, side, row] = -1e30
        x = g.op("Concat", masked(x, sides), *(g.op("Expand", side, g.op("Shape", x)) for side in sides), axis=1)
        kernel = g.op("Concat", kernel, g.constant(taps), axis=1)
    x = g.op("Relu", g.op("Conv", x, kernel, g.weight("subsampling.0.strided.bias"), **stride))
    for level in range(1, LEVELS):
        if end is not None and level > 1:
            x = masked(x, outside(x, end, level))
        x = g.convolve(x, f"subsampling.{level}.strided", group=model.subsampling_channels, **stride)
        x = g.op("Relu", g.convolve(x, f"subsampling.{level}.pointwise"))
    return g.reshape(g.transpose(x, 0, 2, 3, 1), 0, 0, model.subsampled_mels * model.subsampling_channels)
