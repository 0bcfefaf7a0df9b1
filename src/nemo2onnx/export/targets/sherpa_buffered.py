"""The buffered encoder, for both of sherpa-onnx's contracts: 2.0's growing window and 1.13's fixed, padded one."""

import numpy as np
from onnx import ModelProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import SUBSAMPLING, Geometry
from nemo2onnx.export.graph import encoders
from nemo2onnx.export.graph.builder import Builder


def buffered_encoder(g: Builder, model: Architecture, geometry: Geometry) -> ModelProto:
    """Build the buffered encoder, which also removes the padding that sherpa-onnx 1.13 adds.

    1.13 fills missing left context with zeros, which are loud as log-mels, and normalises with them. A stream would
    then lose its first words. The graph recognises 1.13 because only it sends no column beyond `length`.
    """
    features = g.input("audio_signal", np.float32, 1, model.mels, "mel_frames")
    length = g.input("length", np.int64, 1)
    is_old = g.op("Equal", g.size(features, 2), length)
    left = g.slice(features, 0, geometry.window_left * SUBSAMPLING + 1, 2)
    first = g.slice(features, 0, 1, 2)
    differs = g.op("ReduceMax", g.cast(g.op("Not", g.op("Equal", left, first)), np.float32), axes=[1], keepdims=0)
    # Digital silence repeats too, but lies below the mean.
    is_loud = g.op("Greater", g.op("ReduceMean", first, axes=[1, 2], keepdims=0), g.constant(0))
    skipped = g.op("Div", g.op("ArgMax", differs, axis=1, keepdims=0), g.scalar(SUBSAMPLING))
    skipped = g.op("Mul", skipped, g.cast(g.op("And", is_old, is_loud), np.int64))
    x = g.slice(features, g.op("Mul", skipped, g.scalar(SUBSAMPLING)), length, 2)
    if model.normalize:
        centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[2]))
        deviation = g.op("Sqrt", g.op("ReduceMean", g.op("Mul", centred, centred), axes=[2]))
        again = g.op("Div", centred, g.op("Add", deviation, g.constant(1e-5)))
        x = g.op("Where", g.op("Greater", skipped, g.scalar(0)), again, x)
    frames = g.op(
        "Pad", encoders.buffered(g, model, geometry, x), g.op("Concat", g.ints(0, 0), skipped, g.ints(0, 0, 0), axis=0)
    )
    g.output(frames, "outputs", np.float32, 1, model.width, "frames")
    g.output(g.size(frames, 2), "encoded_lengths", np.int64, 1)
    return g.model("encoder")
