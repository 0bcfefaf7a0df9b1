"""Plain ONNX Runtime: the six-in, six-out streaming encoder that Parakeet EOU is published as. Bound by name."""

import numpy as np
from onnx import ModelProto

from nemo2onnx.core.architecture import MAX_SYMBOLS, Architecture
from nemo2onnx.core.files import json_text
from nemo2onnx.core.geometry import SIX_PORT_OVERLAP_MELS, SUBSAMPLING, Geometry, Mode
from nemo2onnx.core.settings import Precision
from nemo2onnx.export.graph import encoders
from nemo2onnx.export.graph.builder import END, Builder
from nemo2onnx.export.graph.history import InputCaches
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.graph.subsampling import subsample
from nemo2onnx.export.targets.base import Description, ModelFile, Origin
from nemo2onnx.export.targets.nemo_ports import decoder_joint


class SixPort:
    modes: tuple[Mode, ...] = ("six-port",)
    example = "six_port.py.jinja"
    packages: tuple[str, ...] = ("onnxruntime", "kaldi-native-fbank", "soundfile")

    def archive_name(self, name: str, geometry: Geometry, precision: Precision) -> str:
        return f"{name}-streaming-{precision}"

    def model_files(self, model: Architecture, precision: Precision) -> dict[str, ModelFile]:
        return {
            "encoder": ModelFile.at("streaming_encoder", precision),
            "decoder_joint": ModelFile.at("decoder_joint-model", "fp32" if precision == "fp32" else "int8"),
        }

    def graphs(self, model: Architecture, weights: Weights, geometry: Geometry) -> dict[str, ModelProto]:
        return {
            "encoder": _encoder(Builder(weights), model, geometry),
            # The published graph steps its LSTM twice and callers read the second row. Here one step fills both.
            "decoder_joint": decoder_joint(Builder(weights), model, takes_length=False, rows=2),
        }

    def token_files(self, model: Architecture, scores: list[float]) -> dict[str, str]:
        return {"vocab.txt": "".join(f"{piece}\n" for piece in [*model.pieces, "<blk>"])}

    def describe(self, model: Architecture, origin: Origin, geometry: Geometry) -> Description:
        events = {"eou_id": "<EOU>", "eob_id": "<EOB>"}
        config = {
            "sample_rate": 16000,
            "mel_bins": model.mels,
            "frame_shift": 0.01,
            "subsampling_factor": SUBSAMPLING,
            "pred_hidden": model.predictor_width,
            "pred_layers": model.predictor_layers,
            "max_symbols_per_step": MAX_SYMBOLS,
            **{key: model.pieces.index(piece) for key, piece in events.items() if piece in model.pieces},
            "blank_id": model.blank,
        }
        meta = {
            "chunk_ms": geometry.latency_ms,
            "chunk_mel_frames": geometry.step_mels,
            "output_frames": geometry.step,
            "output_width": model.width,
            "att_context_size": geometry.context,
            "initial_state": {
                name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in _state(model, geometry).items()
            },
        }
        return Description(files={"config.json": json_text(config), "streaming_encoder.meta.json": json_text(meta)})


def _state(model: Architecture, geometry: Geometry) -> dict[str, tuple[str, tuple[int, ...]]]:
    return {
        "pre_cache": ("float32", (1, model.mels, SIX_PORT_OVERLAP_MELS)),
        "cache_last_channel": ("float32", (model.layers, 1, geometry.left, model.width)),
        "cache_last_time": ("float32", (model.layers, 1, model.width, model.convolution_padding[0])),
        "cache_last_channel_len": ("int32", (1,)),
    }


def _encoder(g: Builder, model: Architecture, geometry: Geometry) -> ModelProto:
    state = _state(model, geometry)
    features = g.input("audio_signal", np.float32, 1, model.mels, geometry.step_mels)
    length = g.cast(g.input("audio_length", np.int32, 1), np.int64)
    overlap, attention, convolution, filled = (g.input(name, dtype, *shape) for name, (dtype, shape) in state.items())
    filled = g.cast(filled, np.int64)

    window = g.op("Concat", overlap, features, axis=2)
    end = g.op("Add", length, g.scalar(SIX_PORT_OVERLAP_MELS))
    # On a stream's first call the overlap is not silence but nothing at all, as NeMo's own padding is.
    start = g.op("Where", g.op("Equal", filled, g.scalar(0)), g.scalar(SIX_PORT_OVERLAP_MELS), g.scalar(0))
    caches = InputCaches(g, model, geometry, attention, g.transpose(convolution, 1, 0, 3, 2))
    subsampled = subsample(g, model, window, end, start)
    encoded = encoders.cache_aware(g, model, geometry, subsampled, end, caches, filled)

    g.output(encoded.frames, "encoded_output", np.float32, 1, model.width, geometry.step)
    g.output(g.cast(encoded.length, np.int32), "encoded_length", np.int32, 1)
    updates = (
        g.slice(window, geometry.step_mels, END, 2),
        caches.next_attention(),
        g.transpose(caches.next_convolution(), 1, 0, 3, 2),
        g.cast(g.op("Min", g.op("Add", filled, g.scalar(geometry.step)), g.scalar(geometry.left)), np.int32),
    )
    for (name, (dtype, shape)), update in zip(state.items(), updates, strict=True):
        g.output(update, f"new_{name}", dtype, *shape)
    return g.model("encoder")
