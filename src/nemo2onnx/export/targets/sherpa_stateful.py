"""The encoders that run in sherpa-onnx's cache-aware path: cache-aware models, and cached tiers of buffered ones."""

import numpy as np
from onnx import ModelProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import SUBSAMPLING, Geometry
from nemo2onnx.export.graph import encoders
from nemo2onnx.export.graph.builder import END, Builder
from nemo2onnx.export.graph.history import ProjectedCaches
from nemo2onnx.export.graph.subsampling import subsample


def cache_shapes(model: Architecture, geometry: Geometry) -> dict[str, tuple[int, int, int]]:
    """Return the caches' shapes. sherpa-onnx only zeroes the caches and hands them back, so any layout will do."""
    layers, taps, width = convolution = _convolution_shape(model)
    # There is no third state, so a cached tier keeps its left context's mel frames after the convolutions' history.
    with_mels = (1, 1, layers * taps * width + model.mels * geometry.window_left * SUBSAMPLING)
    return {
        "cache_last_channel": (model.layers * 2 * model.heads, geometry.left, model.head_width),
        "cache_last_time": with_mels if geometry.mode == "cached" else convolution,
    }


def _convolution_shape(model: Architecture) -> tuple[int, int, int]:
    return model.layers, model.convolution_padding[0], model.width


def stateful_encoder(g: Builder, model: Architecture, geometry: Geometry) -> ModelProto:
    shapes = cache_shapes(model, geometry)
    features = g.input("audio_signal", np.float32, "batch", model.mels, geometry.window_mels)
    length = g.input("length", np.int64, "batch")
    attention, history = (g.input(name, np.float32, "batch", *shape) for name, shape in shapes.items())
    seen = g.input("cache_last_channel_len", np.int64, "batch")
    if geometry.mode == "cached":
        size = int(np.prod(_convolution_shape(model)))
        left = geometry.window_left * SUBSAMPLING
        convolution = g.reshape(g.slice(history, 0, size, 3), 0, *_convolution_shape(model))
        window = g.op("Concat", g.reshape(g.slice(history, size, END, 3), 0, model.mels, left), features, axis=2)
        caches = ProjectedCaches(g, model, geometry, attention, convolution, seen)
        encoded = encoders.cached_buffer(g, model, geometry, window, caches, seen)
        parts = caches.next_convolution(), g.slice(window, geometry.step_mels, geometry.step_mels + left, 2)
        history = g.op("Concat", *(g.reshape(part, 0, 1, 1, -1) for part in parts), axis=3)
    else:
        caches = ProjectedCaches(g, model, geometry, attention, history, seen)
        encoded = encoders.cache_aware(g, model, geometry, subsample(g, model, features), length, caches, seen)
        history = caches.next_convolution()
    if model.prompts:
        prompt = g.input("prompt_index", np.int64, "batch")
        encoded = encoded._replace(frames=encoders.prompted(g, encoded.frames, prompt))
    g.output(encoded.frames, "outputs", np.float32, "batch", model.width, geometry.step)
    g.output(encoded.length, "encoded_lengths", np.int64, "batch")
    for (name, shape), cache in zip(shapes.items(), (caches.next_attention(), history), strict=True):
        g.output(cache, f"{name}_next", np.float32, "batch", *shape)
    g.output(g.op("Add", seen, g.scalar(geometry.step)), "cache_last_channel_next_len", np.int64, "batch")
    return g.model("encoder")
