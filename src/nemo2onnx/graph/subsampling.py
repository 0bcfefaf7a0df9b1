"""Three strided convolutions that turn eight mel frames into one encoder frame."""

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
    x = g.unsqueeze(g.transpose(features, 0, 2, 1), 1)
    for level in range(LEVELS):
        if end is not None:
            time = g.unsqueeze(g.positions(x, 2), 1)
            inside = g.op("Less", time, g.unsqueeze(subsampled_length(g, model, end, level), 1, 2, 3))
            if start is not None:
                first = g.unsqueeze(g.op("Div", start, g.scalar(2**level)), 1, 2, 3)
                inside = g.op("And", inside, g.op("GreaterOrEqual", time, first))
            x = g.op("Mul", x, g.cast(inside, np.float32))
        groups = model.subsampling_channels if level else 1
        x = g.convolve(x, f"subsampling.{level}.strided", strides=[2, 2], pads=[before, before, 1, 1], group=groups)
        x = g.op("Relu", g.convolve(x, f"subsampling.{level}.pointwise") if level else x)
    return g.reshape(g.transpose(x, 0, 2, 3, 1), 0, 0, model.subsampled_mels * model.subsampling_channels)
