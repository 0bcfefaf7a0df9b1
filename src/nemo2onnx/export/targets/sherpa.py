"""sherpa-onnx: offline, buffered and cache-aware NeMo transducers, and offline CTC. Tensors are bound by position."""

import json

import numpy as np
from onnx import ModelProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.geometry import SUBSAMPLING, Geometry, Mode
from nemo2onnx.core.languages import AUTO
from nemo2onnx.core.settings import Precision
from nemo2onnx.export.graph import heads
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.targets.base import Description, ModelFile, Origin, numbered_pieces, small_graph_precision
from nemo2onnx.export.targets.nemo_ports import offline_encoder
from nemo2onnx.export.targets.sherpa_buffered import buffered_encoder
from nemo2onnx.export.targets.sherpa_stateful import cache_shapes, stateful_encoder

# sherpa-onnx reads this from the decoder to choose its buffered recognizer, and then again from the encoder.
BUFFERED_MARK = {"streaming_model_type": "nemo_parakeet_unified_streaming"}
THREADS_FILE = "threads.conf"
THREADS_SETTING = """\
# For provider="cpu:threads.conf". Without it, each graph's threads spin on while the next graph needs their cores.
SessionConfig.session.force_spinning_stop=1
"""


class Sherpa:
    modes: tuple[Mode, ...] = ("offline", "buffered", "cached", "cache-aware")
    example = "sherpa.py.jinja"
    packages: tuple[str, ...] = ("sherpa-onnx", "soundfile")

    def archive_name(self, name: str, geometry: Geometry, precision: Precision) -> str:
        tier = "non-streaming" if geometry.mode == "offline" else f"streaming-{geometry.latency_ms}ms"
        label = "" if precision == "fp32" else f"-{precision}"
        return f"sherpa-onnx-nemo-{name}{label}-{tier}"

    def model_files(self, model: Architecture, precision: Precision) -> dict[str, ModelFile]:
        if model.is_ctc:
            return {"encoder": ModelFile.at("model", precision, "model.weights" if precision == "fp32" else None)}
        small = small_graph_precision(precision)
        return {
            "encoder": ModelFile.at("encoder", precision, "encoder.weights" if precision == "fp32" else None),
            "decoder": ModelFile.at("decoder", small),
            "joiner": ModelFile.at("joiner", small),
        }

    def graphs(self, model: Architecture, weights: Weights, geometry: Geometry) -> dict[str, ModelProto]:
        if model.is_ctc:
            return {"encoder": offline_encoder(Builder(weights), model, geometry)}
        encoder = {"offline": offline_encoder, "buffered": buffered_encoder}.get(geometry.mode, stateful_encoder)
        return {
            "encoder": encoder(Builder(weights), model, geometry),
            "decoder": _decoder(Builder(weights), model),
            "joiner": _joiner(Builder(weights), model),
        }

    def token_files(self, model: Architecture, scores: list[float]) -> dict[str, str]:
        return {
            "tokens.txt": numbered_pieces(model),
            "bpe.vocab": "".join(f"{piece}\t{score}\n" for piece, score in zip(model.pieces, scores, strict=True)),
        }

    def describe(self, model: Architecture, origin: Origin, geometry: Geometry) -> Description:
        values: dict[str, object] = {
            "vocab_size": len(model.pieces),
            "normalize_type": "per_feature" if model.normalize and not geometry.has_caches else "",
            "pred_rnn_layers": model.predictor_layers,
            "pred_hidden": model.predictor_width,
            "subsampling_factor": SUBSAMPLING,
            "feat_dim": model.mels,
            "model_type": "EncDecRNNTBPEModelWithPrompt" if model.prompts else "EncDecRNNTBPEModel",
            "version": 1 if geometry.has_caches else 2,
            "model_author": "NeMo",
            "url": _url(origin, model),
            "comment": f"{geometry.mode.capitalize()} export of {origin.name} by nemo2onnx",
        }
        if model.durations:
            values["is_tdt"] = 1
        if model.is_ctc:
            values |= {"vocab_size": model.logits, "model_type": "EncDecCTCModelBPE"}
            del values["pred_rnn_layers"], values["pred_hidden"]
        if model.prompts:
            values |= {
                "prompt_dictionary": json.dumps(model.prompts, sort_keys=True),
                "auto_prompt_id": model.prompts[AUTO],
            }
        mark = BUFFERED_MARK if geometry.mode == "buffered" else {}
        if mark:
            values |= {**mark, "buffered_streaming": 1, "latency": f"{geometry.latency_ms}ms"}
            for side, frames in (("left", geometry.window_left), ("chunk", geometry.chunk), ("right", geometry.right)):
                values |= {f"{side}_encoder_frames": frames, f"{side}_feature_frames": frames * SUBSAMPLING}
        if geometry.has_caches:
            values |= {"window_size": geometry.window_mels, "chunk_shift": geometry.step_mels}
            values["chunk_size_ms"] = geometry.latency_ms
            for cache, shape in cache_shapes(model, geometry).items():
                values |= {f"{cache}_dim{axis}": size for axis, size in enumerate(shape, 1)}
        metadata = {"encoder": {key: str(value) for key, value in values.items()}}
        return Description(metadata | ({"decoder": mark} if mark else {}), {THREADS_FILE: THREADS_SETTING})


def _url(origin: Origin, model: Architecture) -> str:
    """Return an address that holds "tdt" only for a TDT model, which is how sherpa-onnx 1.13 recognises one."""
    if model.durations:
        return origin.url if "tdt" in origin.url else f"{origin.url}#tdt"
    return origin.url.replace("tdt", "%74dt")


def _decoder(g: Builder, model: Architecture) -> ModelProto:
    state: tuple[int | str, ...] = (model.predictor_layers, "batch", model.predictor_width)
    token = g.input("targets", np.int32, "batch", 1)
    length = g.input("target_length", np.int32, "batch")
    prediction, hidden, cell = heads.predictor(
        g, model, token, g.input("hidden", np.float32, *state), g.input("cell", np.float32, *state)
    )
    g.output(g.transpose(prediction, 0, 2, 1), "outputs", np.float32, "batch", model.predictor_width, 1)
    g.output(length, "prednet_lengths", np.int32, "batch")
    g.output(hidden, "next_hidden", np.float32, *state)
    g.output(cell, "next_cell", np.float32, *state)
    return g.model("decoder")


def _joiner(g: Builder, model: Architecture) -> ModelProto:
    frames = g.input("encoder_outputs", np.float32, "batch", model.width, "frames")
    predictions = g.input("decoder_outputs", np.float32, "batch", model.predictor_width, "tokens")
    logits = heads.joint(g, model, g.transpose(frames, 0, 2, 1), g.transpose(predictions, 0, 2, 1))
    g.output(logits, "outputs", np.float32, "batch", "frames", "tokens", model.logits)
    return g.model("joiner")
