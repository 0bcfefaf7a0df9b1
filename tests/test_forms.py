"""Checkpoints as people have them: saved by Transformers, unpacked, hybrid, or not yet a checkpoint at all."""

import itertools
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
import yaml
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec
from tiny import SAMPLE, Exported, as_hybrid, write_tiny
from transformers_models import PROMPTS, load, logits, our_logits, save_tiny

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.core.geometry import DROPPED_FRAMES, Geometry
from nemo2onnx.export.checkpoint import forms
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.hotword_scores import hotword_scores
from nemo2onnx.export.checkpoint.support import supported_settings
from nemo2onnx.export.checkpoint.transformers_format import _nemo_name
from nemo2onnx.export.graph.convert import _Converter
from nemo2onnx.pipeline.conf.presets import preset_variants
from nemo2onnx.runtime.encoder import encode
from nemo2onnx.runtime.features import log_mel
from nemo2onnx.runtime.windows import Window
from nemo2onnx.speech.clips import Clip
from nemo2onnx.standins.tokenizer import invented_words, train_tokenizer

pytestmark = pytest.mark.lengthy
REAL_CONFIGS = Path(__file__).parents[2] / "shared/real-configs"
needs_real_configs = pytest.mark.skipif(not REAL_CONFIGS.exists(), reason="needs NVIDIA's configs beside the checkout")
OFFLINE, TOKENS = Geometry("offline"), [7, 31, 7, 2]


def repacked(source, folder, ctc_branch=False):
    forms.repack(source, ctc_branch, folder / "repacked.nemo", folder)
    return folder / "repacked.nemo"


@pytest.mark.parametrize(
    "kind, options",
    [("ctc", {}), ("rnnt", {}), ("tdt", {}), ("tdt", {"dtype": torch.bfloat16, "max_shard_size": "40KB"})],
)
def test_a_parakeet_that_transformers_saved_matches_transformers_and_nemo(tmp_path, kind, options):
    folder = save_tiny(tmp_path / "saved", kind, **options)
    exported = Exported.of(repacked(folder, tmp_path))
    exported.assert_matches_nemo(OFFLINE)
    recognizer = exported.recognizer(OFFLINE)
    (frames,) = recognizer.frames(Clip("", SAMPLE, ""))
    theirs = logits(load(folder), log_mel(SAMPLE, 80, True), TOKENS)
    assert relative_error(our_logits(recognizer.heads, frames, TOKENS), theirs, axis=-1) < 1e-4
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    assert exported.model.piece_ids == vocabulary


@pytest.mark.parametrize("kind", ["nemotron", "nemotron-3.5"])
def test_a_nemotron_that_transformers_saved_matches_transformers_and_nemo(tmp_path, kind):
    folder = save_tiny(tmp_path / "saved", kind)
    exported, geometry = Exported.of(repacked(folder, tmp_path)), Geometry.from_context("cache-aware", (12, 3))
    assert list(preset_variants(exported.model)) == ["320ms", "80ms"]
    exported.assert_matches_nemo(geometry, language="de-DE")

    # Transformers hears the clip whole. A stream's first window drops two frames, so it starts with two of padding.
    # That differs from the convolutions' own padding, for as long as the two layers can look back to it.
    features, prompt = log_mel(SAMPLE, 128, False), PROMPTS["de-DE"] if exported.model.prompts else None
    padded = np.pad(features, ((0, 0), (8 * DROPPED_FRAMES, 0)))
    starts = range(0, padded.shape[1] - geometry.window_mels, geometry.step_mels)
    windows = [Window(padded[:, n : n + geometry.window_mels], geometry.window_mels, prompt=prompt) for n in starts]
    recognizer = exported.recognizer(geometry)
    frames = np.concatenate(encode(recognizer.encoder, windows))
    options = {"num_lookahead_tokens": 3} | ({} if prompt is None else {"prompt_ids": torch.tensor([prompt])})
    theirs = logits(load(folder), features, TOKENS, **options)[48 : len(frames)]
    assert len(theirs) > 10
    assert relative_error(our_logits(recognizer.heads, frames[48:], TOKENS), theirs, axis=-1) < 1e-4


def edit_json(path, change):
    values = json.loads(path.read_text())
    change(values)
    path.write_text(json.dumps(values))


@pytest.mark.parametrize(
    "file, change, message",
    [
        ("config.json", lambda c: c.update(model_type="whisper"), "model_type: whisper is not supported"),
        ("config.json", lambda c: c["encoder_config"].update(hidden_act="gelu"), "hidden_act: gelu"),
        ("config.json", lambda c: c.update(blank_token_id=0), "blank must be the last"),
        ("config.json", lambda c: c.update(durations=[0, 2, 4]), "durations"),
        ("config.json", lambda c: c.update(encoder_config=None), "missing or malformed"),
        ("processor_config.json", lambda c: c["feature_extractor"].update(hop_length=320), "window_stride"),
        ("tokenizer.json", lambda c: c["model"]["vocab"].popitem(), "59 pieces"),
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
)
def test_a_transformers_folder_that_cannot_be_built_is_refused_by_its_cause(tmp_path, file, change, message):
    folder = save_tiny(tmp_path / "saved", "tdt")
    if callable(change):
        edit_json(folder / file, change)
    else:
        (folder / file).write_bytes(change) if change else (folder / file).unlink()
    with pytest.raises(UserError, match=message):
        describe(folder)
        repacked(folder, tmp_path)


def test_an_unpacked_nemo_is_the_same_model_and_repacks_to_the_same_bytes(tmp_path):
    packed, folder = write_tiny(tmp_path / "model.nemo"), tmp_path / "unpacked"
    with tarfile.open(packed) as archive:
        archive.extractall(folder, filter="data")
    assert forms.locate(folder / "model_weights.ckpt") == forms.locate(folder) == folder
    assert describe(folder) == describe(packed)
    first = sha256_of(repacked(folder, tmp_path))
    assert sha256_of(repacked(folder, tmp_path)) == first
    Exported.of(tmp_path / "repacked.nemo").assert_matches_nemo(OFFLINE)


@pytest.mark.parametrize(
    "name, message", [("last.ckpt", r"(?s)Lightning.*save_to"), ("lone.safetensors", "weights alone"), (".", "neither")]
)
def test_what_is_not_yet_a_checkpoint_is_told_how_to_become_one(tmp_path, name, message):
    (tmp_path / name).touch()
    with pytest.raises(UserError, match=message):
        forms.locate(tmp_path / name)


def test_a_hybrids_ctc_branch_gives_what_nemos_hybrid_gives(tmp_path):
    from nemo.collections.asr.models import EncDecHybridRNNTCTCBPEModel

    hybrid = write_tiny(tmp_path / "hybrid.nemo", change=as_hybrid)
    exported = Exported.of(repacked(hybrid, tmp_path, ctc_branch=True))
    assert (exported.model.is_ctc, describe(hybrid)[0].is_ctc) == (True, False)
    assert list(preset_variants(exported.model)) == ["offline"]
    nemo = EncDecHybridRNNTCTCBPEModel.restore_from(str(hybrid)).eval()
    with torch.inference_mode():
        frames, _ = nemo(input_signal=torch.tensor(SAMPLE[None]), input_signal_length=torch.tensor([len(SAMPLE)]))
        theirs = nemo.ctc_decoder(encoder_output=frames)[0].numpy()
    for target in ("sherpa-onnx", "onnx-asr"):
        (ours,) = exported.recognizer(OFFLINE, target).frames(Clip("", SAMPLE, ""))
        assert relative_error(ours, theirs[: len(ours)], axis=1) < 1e-4
    with pytest.raises(UserError, match="no CTC branch"):
        describe(write_tiny(tmp_path / "plain.nemo"), ctc_branch=True)


def test_hotwords_are_split_as_the_tokenizer_splits_them():
    """sherpa-onnx takes the split whose scores have the highest sum, which is what a unigram tokenizer does."""
    words = invented_words(1000)
    trained = train_tokenizer("unified", words, 1000)

    def agreement(scores):
        proto = ModelProto.FromString(trained)
        proto.trainer_spec.model_type = TrainerSpec.UNIGRAM
        for entry, score in zip(proto.pieces, scores, strict=True):
            entry.score = score
        sides = (sentencepiece.SentencePieceProcessor(model_proto=p) for p in (trained, proto.SerializeToString()))
        return np.mean([ours == theirs for ours, theirs in zip(*(side.encode(words) for side in sides), strict=True)])

    assert agreement(hotword_scores(trained)) > 0.95
    assert agreement([entry.score for entry in ModelProto.FromString(trained).pieces]) < 0.7


@needs_real_configs
def test_nvidias_whole_configs_are_supported_and_the_hybrid_has_a_ctc_branch(tmp_path):
    configs = {path.stem: yaml.safe_load(path.read_text()) for path in REAL_CONFIGS.glob("*.yaml")}
    assert len(configs) == 4
    assert [name for name, config in configs.items() if forms.has_ctc_branch(config)] == ["parakeet-tdt_ctc-110m"]
    for config in configs.values():
        assert supported_settings(config)["encoder.n_layers"] == config["encoder"]["n_layers"]
    (tmp_path / "model_config.yaml").write_text(yaml.safe_dump(configs["parakeet-tdt_ctc-110m"]))
    assert supported_settings(forms.read_config(tmp_path, ctc_branch=True))["decoder.num_classes"] == 1024


@needs_real_configs
def test_the_real_nemotrons_tensors_get_the_names_and_shapes_that_its_nemo_config_calls_for(tmp_path):
    stem = REAL_CONFIGS / "nemotron-3.5-asr-streaming-0.6b"
    config = yaml.safe_load(Path(f"{stem}.yaml").read_text())
    config["tokenizer"]["model_path"] = "tokenizer.model"
    (tmp_path / "model_config.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "tokenizer.model").symlink_to(f"{stem}.tokenizer.model")
    header = json.loads(Path(f"{stem}.safetensors_header.json").read_text())
    shapes = {_nemo_name(name): entry["shape"] for name, entry in header.items() if name != "__metadata__"}
    state = {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}
    converter = _Converter(state, describe(tmp_path)[0])
    for _ in itertools.chain(converter.encoder(), converter.heads()):
        pass
    assert converter.taken == set(state)
