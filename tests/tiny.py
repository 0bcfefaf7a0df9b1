"""Tiny random checkpoints, exported in this process and held to NeMo."""

import gzip
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import relative_error
from nemo2onnx.export.calibrate.replay import disagreement
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.nemo_file import StateDict
from nemo2onnx.export.graph.convert import convert_weights
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.parity import reference
from nemo2onnx.export.parity.nemo_model import restore
from nemo2onnx.export.quantize.model_files import write_models
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.runtime.encoder import encode
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.windows import cut
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.speech.shipped import SHIPPED
from nemo2onnx.standins.model import random_model
from nemo2onnx.standins.packing import write_nemo

SMALL = {
    "encoder.n_layers": 2,
    "encoder.d_model": 32,
    "encoder.n_heads": 2,
    "encoder.subsampling_conv_channels": 8,
    "decoder.prednet.pred_hidden": 24,
    "joint.jointnet.joint_hidden": 20,
}
TDT = {"joint.num_extra_outputs": 5, "decoding.durations": [0, 1, 2, 3, 4], "decoding.model_type": "tdt"}
SAMPLE = read_audio(SHIPPED / "sample.flac")


def write_tiny(path, family="unified", overrides=None, seed=0, change=None, dtype=torch.float32, gzipped=False):
    """`change` may edit the config and the weights before they are saved."""
    config, tokenizer, network = random_model(
        family, seed=seed, overrides=SMALL | (overrides or {}), vocabulary_size=96
    )
    weights = {name: t.to(dtype) if t.is_floating_point() else t for name, t in network.state_dict().items()}
    if change:
        change(config, weights)
    write_nemo(path, config, tokenizer, weights)
    if gzipped and path.read_bytes()[:2] != b"\x1f\x8b":
        path.write_bytes(gzip.compress(path.read_bytes()))
    return path


def as_hybrid(config, weights):
    """A `change` that adds a CTC branch."""
    pieces, width = config["joint"]["vocabulary"], config["encoder"]["d_model"]
    decoder = {"_target_": "nemo.collections.asr.modules.ConvASRDecoder", "feat_in": width}
    config["aux_ctc"] = {"decoder": decoder | {"num_classes": len(pieces), "vocabulary": list(pieces)}}
    config["target"] = "nemo.collections.asr.models.hybrid_rnnt_ctc_bpe_models.EncDecHybridRNNTCTCBPEModel"
    config["train_ds"] = None
    random = torch.Generator().manual_seed(0)
    weights["ctc_decoder.decoder_layers.0.weight"] = torch.randn(len(pieces) + 1, width, 1, generator=random)
    weights["ctc_decoder.decoder_layers.0.bias"] = torch.randn(len(pieces) + 1, generator=random)


@dataclass
class Exported:
    folder: Path
    model: Architecture
    nemo: object

    @classmethod
    def of(cls, path):
        model, folder = describe(path)[0], path.with_suffix("")
        folder.mkdir()
        convert_weights(StateDict(path, folder), model, folder)
        return cls(folder, model, restore(path, folder))

    def recognizer(self, geometry, target=None):
        name = target or ("onnxruntime" if geometry.mode == "six-port" else "sherpa-onnx")
        weights, folder = Weights(self.folder), self.folder / f"{name}-{hash(geometry)}"
        graphs = TARGETS[name].graphs(self.model, weights, geometry)
        shutil.rmtree(folder, ignore_errors=True)
        paths = write_models(graphs, TARGETS[name].model_files(self.model, "fp32"), weights, None, {}, folder)
        return Recognizer.load(self.model, geometry, paths)

    @torch.inference_mode()
    def assert_matches_nemo(self, geometry, samples=SAMPLE, language="auto", target=None):
        """Returns NeMo's decisions."""
        recognizer = self.recognizer(geometry, target)
        windows = cut(samples, self.model, geometry, language, at_most=5 if geometry.mode == "buffered" else None)
        if self.model.prompts:
            self.nemo.set_inference_prompt(language)
        ours = np.concatenate(encode(recognizer.encoder, windows))
        theirs = np.concatenate(reference.encode(self.nemo, geometry, windows))
        assert relative_error(ours, theirs, axis=1) < 1e-4
        decisions = reference.greedy(self.nemo, theirs[:24])
        assert disagreement(recognizer.heads, ours[:24], decisions) < 1e-4
        return decisions
