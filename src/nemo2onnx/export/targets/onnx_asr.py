"""onnx-asr: offline transducers and CTC models, bound by name. It reads `config.json`, and no ONNX metadata."""

from onnx import ModelProto

from nemo2onnx.core.architecture import MAX_SYMBOLS, Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import json_text
from nemo2onnx.core.geometry import SUBSAMPLING, Geometry, Mode
from nemo2onnx.core.settings import Precision
from nemo2onnx.export.graph.builder import Builder
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.targets.base import Description, ModelFile, Origin, numbered_pieces, small_graph_precision
from nemo2onnx.export.targets.nemo_ports import decoder_joint, offline_encoder


class OnnxAsr:
    modes: tuple[Mode, ...] = ("offline",)
    example = "onnx_asr.py.jinja"
    packages: tuple[str, ...] = ("onnx-asr", "onnxruntime", "soundfile")

    def archive_name(self, name: str, geometry: Geometry, precision: Precision) -> str:
        return f"onnx-asr-{name}-{precision}"

    def model_files(self, model: Architecture, precision: Precision) -> dict[str, ModelFile]:
        if model.is_ctc:
            return {"encoder": ModelFile.at("model", precision, "model.onnx.data" if precision == "fp32" else None)}
        # onnx-asr looks for both graphs under one precision label, and downloads external weights only by this name.
        labelled = ModelFile.at("decoder_joint-model", precision).name
        return {
            "encoder": ModelFile.at(
                "encoder-model", precision, "encoder-model.onnx.data" if precision == "fp32" else None
            ),
            "decoder_joint": ModelFile(labelled, small_graph_precision(precision)),
        }

    def graphs(self, model: Architecture, weights: Weights, geometry: Geometry) -> dict[str, ModelProto]:
        if not model.normalize or model.mels not in (80, 128):
            raise UserError(
                "onnx-asr makes only normalised features of 80 or 128 mels, which this checkpoint does not take."
            )
        graphs = {"encoder": offline_encoder(Builder(weights), model, geometry)}
        if not model.is_ctc:
            graphs["decoder_joint"] = decoder_joint(Builder(weights), model, takes_length=True, rows=1)
        return graphs

    def token_files(self, model: Architecture, scores: list[float]) -> dict[str, str]:
        return {"vocab.txt": numbered_pieces(model)}

    def model_type(self, model: Architecture) -> str:
        return f"nemo-conformer-{'ctc' if model.is_ctc else 'tdt' if model.durations else 'rnnt'}"

    def describe(self, model: Architecture, origin: Origin, geometry: Geometry) -> Description:
        config = {
            "model_type": self.model_type(model),
            "features_size": model.mels,
            "subsampling_factor": SUBSAMPLING,
            "max_tokens_per_step": MAX_SYMBOLS,
        }
        return Description(files={"config.json": json_text(config)})
