"""Graphs with the ports of NeMo's own export, which several targets load."""

import numpy as np
from onnx import ModelProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.export.graph import encoders, heads
from nemo2onnx.export.graph.builder import Builder


def offline_encoder(g: Builder, model: Architecture, geometry: Geometry) -> ModelProto:
    """Build the offline encoder. For a CTC model, that is the whole model."""
    features = g.input("audio_signal", np.float32, "batch", model.mels, "mel_frames")
    encoded = encoders.offline(g, model, features, g.input("length", np.int64, "batch"))
    if model.is_ctc:
        g.output(encoders.ctc_scores(g, encoded.frames), "logprobs", np.float32, "batch", "frames", model.logits)
    else:
        g.output(encoded.frames, "outputs", np.float32, "batch", model.width, "frames")
    g.output(encoded.length, "encoded_lengths", np.int64, "batch")
    return g.model("encoder")


def decoder_joint(g: Builder, model: Architecture, *, takes_length: bool, rows: int) -> ModelProto:
    """Build the predictor and joint as one graph, with the same logits in each of `rows` rows."""
    state = (model.predictor_layers, 1, model.predictor_width)
    frame = g.input("encoder_outputs", np.float32, 1, model.width, 1)
    token = g.input("targets", np.int32, 1, 1)
    if takes_length:
        g.input("target_length", np.int32, 1)
    hidden, cell = (g.input(f"input_states_{index}", np.float32, *state) for index in (1, 2))
    prediction, hidden, cell = heads.predictor(g, model, token, hidden, cell)
    logits = heads.joint(g, model, g.transpose(frame, 0, 2, 1), prediction)
    g.output(g.op("Concat", *[logits] * rows, axis=2), "outputs", np.float32, 1, 1, rows, model.logits)
    g.output(hidden, "output_states_1", np.float32, *state)
    g.output(cell, "output_states_2", np.float32, *state)
    return g.model("decoder_joint")
