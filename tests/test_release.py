"""The demo's archives, unpacked and used as their users would."""

import json
import sys
import tarfile

import numpy as np
import onnxruntime
import pytest
import sentencepiece
import sherpa_onnx
from workspaces import command

from nemo2onnx.core.files import read_json, sha256_of
from nemo2onnx.export.checkpoint.nemo_file import read_config, read_tokenizer
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.runtime.features import log_mel
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows
from nemo2onnx.speech.words import word_errors

ROWS = {row.path.stem: row for row in read_manifest(SHIPPED / "manifest.jsonl")}
CARDS = {"bias.md", "explainability.md", "privacy.md", "safety.md"}
COMMON = {"README.md", "example.py", "manifest.json", "test_wavs/0.wav", *CARDS}


@pytest.fixture(scope="module")
def unpacked(demo, tmp_path_factory):
    folder, folders = tmp_path_factory.mktemp("unpacked"), {}
    for key, build in read_params(demo.params).builds.items():
        with tarfile.open(demo.archive(build.archive)) as archive:
            assert all((m.isfile() or m.isdir()) and m.name.split("/")[0] == build.archive for m in archive)
            archive.extractall(folder, filter="data")
        folders[key] = folder / build.archive
    return folders


def hear(folder, *arguments):
    return command(folder, sys.executable, "-X", "utf8", "example.py", *arguments).stdout.splitlines()


def spoken(lines):
    return [line for line in lines if not line.startswith("real-time factor")]


def test_every_archive_says_what_it_is_and_lists_its_files(unpacked):
    for folder in unpacked.values():
        manifest, readme = read_json(folder / "manifest.json"), (folder / "README.md").read_text("utf-8")
        files = {path.relative_to(folder).as_posix(): sha256_of(path) for path in folder.rglob("*") if path.is_file()}
        assert manifest["files"] | {"manifest.json": files["manifest.json"]} == files
        assert folder.name.endswith("-standin")
        assert manifest["source"]["kind"] == "standin"
        assert "Do not ship" in readme
        assert (folder / "example.py").read_text("utf-8") in readme
        assert set(manifest["gates"].values()) == {"passed"}
        assert manifest["libraries"]["sherpa-onnx"] == sherpa_onnx.__version__
        assert "real_time_factor" not in json.dumps(manifest)


@pytest.mark.parametrize(
    "key, files",
    [
        (
            "unified-560ms-int8",
            "encoder.int8.onnx decoder.int8.onnx joiner.int8.onnx tokens.txt bpe.vocab threads.conf",
        ),
        (
            "unified-offline-fp32",
            "encoder.onnx encoder.weights decoder.onnx joiner.onnx tokens.txt bpe.vocab threads.conf pieces.py",
        ),
        ("eou-1280ms-fp16", "streaming_encoder.fp16.onnx decoder_joint-model.int8.onnx vocab.txt config.json"),
        ("eou-1280ms-fp32", "streaming_encoder.onnx decoder_joint-model.onnx vocab.txt config.json"),
    ],
)
def test_archives_hold_the_files_of_the_exports_that_they_replace(unpacked, key, files):
    held = {*read_json(unpacked[key] / "manifest.json")["files"], "manifest.json"}
    assert held == {*COMMON, *files.split(), *(["streaming_encoder.meta.json"] if "1280" in key else [])}


def test_every_example_hears_its_sample_one_word_and_each_of_several_utterances(unpacked, tmp_path):
    rows = [ROWS[name] for name in ("10", "11", "12")]
    # Cut right after the last word, so that the example's own padding has to let it out.
    write_wav(
        tmp_path / "turns.wav",
        np.trim_zeros(np.concatenate([np.pad(read_audio(r.path), (0, 16000)) for r in rows]), "b"),
    )
    expected = [ROWS["sample"].text, ROWS["one-word"].text, " ".join(row.text for row in rows)]
    for key, folder in unpacked.items():
        assert spoken(hear(folder, "test_wavs/0.wav", ROWS["one-word"].path, tmp_path / "turns.wav")) == expected, key


def test_tiers_open_with_the_same_weights_so_that_they_share_compressed_blocks(unpacked):
    offline, tier = ((unpacked[f"unified-{n}-int8"] / "encoder.int8.onnx").read_bytes() for n in ("offline", "560ms"))
    assert offline[8 : len(tier) * 2 // 3] == tier[8 : len(tier) * 2 // 3]


def test_token_files_equal_the_tokenizer_id_by_id(demo, unpacked):
    path = demo.nemo_file("eou")
    tokenizer = sentencepiece.SentencePieceProcessor(
        model_proto=read_tokenizer(path, read_config(path)["tokenizer"]["model_path"])
    )
    pieces = [tokenizer.id_to_piece(index) for index in range(len(tokenizer))]
    tokens = (unpacked["eou-160ms-int8"] / "tokens.txt").read_text("utf-8").splitlines()
    assert tokens == [f"{piece} {index}" for index, piece in enumerate([*pieces, "<blk>"])]
    assert (unpacked["eou-1280ms-fp16"] / "vocab.txt").read_text("utf-8").splitlines() == [*pieces, "<blk>"]
    config = read_json(unpacked["eou-1280ms-fp16"] / "config.json")
    assert [config[key] for key in ("eou_id", "eob_id", "blank_id")] == [len(pieces) - 2, len(pieces) - 1, len(pieces)]


def published_program(folder, samples, thread_caches):
    """Written against the published export's names, types and shapes, and none of this project's own files."""
    encoder = onnxruntime.InferenceSession(folder / "streaming_encoder.fp16.onnx")
    joint = onnxruntime.InferenceSession(folder / "decoder_joint-model.int8.onnx")
    config, pieces = read_json(folder / "config.json"), (folder / "vocab.txt").read_text("utf-8").splitlines()
    model, blank = read_json(folder / "manifest.json")["architecture"], config["blank_id"]
    state = zeros = {
        "pre_cache": np.zeros((1, 128, 16), np.float32),
        "cache_last_channel": np.zeros((model["layers"], 1, 70, model["width"]), np.float32),
        "cache_last_time": np.zeros((model["layers"], 1, model["width"], 8), np.float32),
        "cache_last_channel_len": np.zeros(1, np.int32),
    }
    assert [port.name for port in encoder.get_inputs()] == ["audio_signal", "audio_length", *zeros]
    outputs = ["encoded_output", "encoded_length", *(f"new_{name}" for name in zeros)]
    assert [port.name for port in encoder.get_outputs()] == outputs
    mel, text, token = log_mel(np.pad(samples, (0, 48000)), 128, False), "", blank
    hidden = cell = np.zeros((1, 1, config["pred_hidden"]), np.float32)
    for start in range(0, mel.shape[1] - 127, 128):
        feed = {"audio_signal": mel[None, :, start : start + 128], "audio_length": np.int32([128]), **state}
        frames, length, *new = encoder.run(outputs, feed)
        assert (frames.shape, length.dtype, length[0]) == ((1, model["width"], 16), np.int32, 16)
        state = dict(zip(zeros, new, strict=True)) if thread_caches else zeros
        for index in range(16):
            for _ in range(config["max_symbols_per_step"]):
                feed = {"encoder_outputs": frames[:, :, [index]], "targets": np.int32([[token]])}
                logits, *states = joint.run(
                    ["outputs", "output_states_1", "output_states_2"],
                    {**feed, "input_states_1": hidden, "input_states_2": cell},
                )
                assert logits.shape == (1, 1, 2, blank + 1)
                if (best := int(logits.ravel()[-blank - 1 :].argmax())) == blank:
                    break
                token, (hidden, cell), text = best, states, text + pieces[best]
    return text.replace("▁", " ").strip()


def test_a_program_for_the_published_export_runs_and_threading_the_caches_is_what_keeps_the_words(unpacked):
    rows, errors = [ROWS[f"{index:02}"] for index in range(12)], {}
    for threaded in (True, False):
        texts = [published_program(unpacked["eou-1280ms-fp16"], read_audio(row.path), threaded) for row in rows]
        errors[threaded] = sum(word_errors(row.text, text) for row, text in zip(rows, texts, strict=True))
        assert not threaded or all(text.endswith("<EOU>") for text in texts)
    count = sum(len(row.text.split()) for row in rows)
    print(f"word errors of {count}: {errors[True]} threaded, {errors[False]} zeroed")
    assert errors[True] == 0
    assert errors[False] > count / 5


def test_sherpa_streams_of_different_languages_share_a_batch_whatever_the_packets(unpacked):
    folder, rng = unpacked["nemotron-320ms-int8"], np.random.default_rng(0)
    files = {name: str(folder / f"{name}.int8.onnx") for name in ("encoder", "decoder", "joiner")}
    recognizer = sherpa_onnx.OnlineRecognizer.from_transducer(tokens=str(folder / "tokens.txt"), num_threads=1, **files)
    rows = list({row.language: row for row in non_english_rows()}.values())
    streams = [(row, language, recognizer.create_stream()) for row in rows for language in (row.language, "auto")]
    for row, language, stream in streams:
        stream.set_option("language", language)
        samples = np.pad(read_audio(row.path), (0, 24000))
        for packet in np.split(samples, np.sort(rng.integers(1, len(samples), 20))):
            stream.accept_waveform(16000, packet)
    while ready := [stream for *_, stream in streams if recognizer.is_ready(stream)]:
        recognizer.decode_streams(ready)
    assert len(rows) >= 3
    assert [recognizer.get_result(stream).strip() for *_, stream in streams] == [row.text for row, *_ in streams]


def test_nemotron_is_calibrated_and_gated_in_several_languages_on_one_conversion(demo):
    languages = {"en-US", "de-DE", "es-ES", "hi-IN", "ru-RU"}
    trial = read_json(demo.artifact("plans", "nemotron-int8", "measurements.json"))["trials"]["fast"]
    assert {f"extra word errors, {language}" for language in languages} <= set(trial)
    gated = {row.language for row in read_manifest(demo.artifact("speech", "nemotron", "gates", "manifest.jsonl"))}
    assert gated == {*languages, "auto"}
    assert sorted(path.name for path in demo.artifact("weights").glob("nemotron*")) == [
        "nemotron-fp32",
        "nemotron-int8",
    ]
