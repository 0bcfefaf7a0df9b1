"""NVIDIA's two real checkpoints, from their hub ids to archives, on real speech. `make test-real` runs these.

NEMO2ONNX_TEST_CACHE may name a cache folder to keep the exports in, so that a second run resumes from them.
"""

import json
import os
import shutil
import sys
import tarfile
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import sherpa_onnx
import torch
import transformers
from hub_access import unless_refused
from transformers_models import load, logits, our_logits
from workspaces import command

from benchmarks.real_weights.accuracy import errors_by_clip, sherpa_texts
from benchmarks.real_weights.long_recordings import recordings
from benchmarks.real_weights.models import MODELS, export
from benchmarks.real_weights.speech import split
from benchmarks.speed.contenders import Entry
from nemo2onnx.api import Model
from nemo2onnx.core.arrays import relative_error
from nemo2onnx.core.files import read_json
from nemo2onnx.core.installation import TEMPLATE
from nemo2onnx.export.calibrate.checks import failures
from nemo2onnx.export.calibrate.measured import MeasuredRecognizer
from nemo2onnx.export.calibrate.trial import HARD_CLIPS, hear, try_plan
from nemo2onnx.export.checkpoint.fetch import fetch, fetch_from_hub
from nemo2onnx.export.checkpoint.hub import fetch_checkpoint
from nemo2onnx.export.parity.long_recordings import long_recordings
from nemo2onnx.export.speech_sets import prepare
from nemo2onnx.export.speech_sets.librispeech import sample_rows
from nemo2onnx.pipeline.conf.adding import CheckpointSource
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.one_model import create_workspace, workspace_of
from nemo2onnx.runtime import pieces
from nemo2onnx.runtime.features import log_mel
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.speech.audio import SAMPLE_RATE, write_wav
from nemo2onnx.speech.clips import Clip, join_clips, read_clips
from nemo2onnx.speech.nemo_manifest import manifest_line, write_manifest
from nemo2onnx.speech.words import word_errors, words
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.parity import read_candidate

pytestmark = pytest.mark.real
MODEL_FILES = {"v3": {"encoder.int8.onnx", "decoder.int8.onnx", "joiner.int8.onnx"}, "ctc": {"model.int8.onnx"}}
# The limits are the default ones. The benchmark hears the default amount of speech, which takes twice as long.
SHORTER = ("speech.calibration_minutes=1.5", "speech.trial_minutes=2", "speech.evaluation_minutes=0.1")
V3, CTC = (pytest.param(model, marks=pytest.mark.xdist_group(model)) for model in ("v3", "ctc"))
only_v3 = pytest.mark.parametrize("real", [V3], indirect=True)
only_ctc = pytest.mark.parametrize("real", [CTC], indirect=True)


@dataclass
class Real:
    model: str
    entry: Entry
    archive: Path
    folder: Path  # the archive, unpacked
    saved: Path  # the files of the Transformers format
    clips: list[Clip]  # that the export never heard

    @cached_property
    def errors_in_sherpa(self):
        return errors_by_clip(self.clips, sherpa_texts(self.folder, self.clips)).sum()


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    if not (manifest := os.environ.get("NEMO2ONNX_TEST_SPEECH")):
        corpus = unless_refused(
            lambda: fetch(prepare.CORPUS_URL, folder / "corpus.tar.gz", checksum=prepare.CORPUS_CHECKSUM, advice=""),
            "REAL WEIGHTS",
        )
        write_manifest(manifest := folder / "all.jsonl", sample_rows(corpus, folder, 35 * 60))
    return folder / "export.jsonl", split(Path(manifest), folder / "export.jsonl")


@pytest.fixture(scope="module", params=[V3, CTC])
def real(request, speech, tmp_path_factory):
    folder, (manifest, clips) = tmp_path_factory.mktemp(request.param), speech
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.environ.get("NEMO2ONNX_TEST_CACHE", str(folder / "cache")))
        try:
            source = CheckpointSource.parse(MODELS[request.param], None)
            create_workspace(workspace := workspace_of(source))
            hub = compose(TEMPLATE / "conf", []).checkpoints[source.shipped_key].hub
            saved = unless_refused(lambda: fetch_checkpoint(hub, workspace.downloads, ""), "REAL WEIGHTS")
            entry = export(request.param, manifest, folder / "out", ["int8"], *SHORTER)["int8"]
            (archive,) = folder.glob("out/*.tar.bz2")
            with tarfile.open(archive) as packed:
                packed.extractall(folder, filter="data")
            yield Real(request.param, entry, archive, folder / entry.blueprint.name, saved, clips)
        finally:
            shutil.rmtree(folder)  # 10 GB


def float_paths(real, folder):
    return real.entry.blueprint.write_models("fp32", folder)


def test_the_archive_has_its_published_name_and_files_and_passed_on_its_first_plan(real):
    name = MODELS[real.model].removeprefix("nvidia/")
    assert real.archive.name == f"sherpa-onnx-nemo-{name}-int8-non-streaming.tar.bz2"
    assert {*MODEL_FILES[real.model], "tokens.txt"} <= {path.name for path in real.folder.iterdir()}
    command(real.archive.parent, "sha256sum", "--check", "SHA256SUMS")
    assert "0 word errors" in command(real.folder, "nemo2onnx", "verify", ".").stdout
    manifest = read_json(real.folder / "manifest.json")
    assert manifest["source"]["repo"] == MODELS[real.model]
    assert manifest["quantization"]["recipe"] == "fast"
    assert manifest["gates"]["long recordings"] == "passed"
    assert manifest["languages"]["tested"] == ["en"]
    assert len(manifest["languages"]["not_tested"]) == (24 if real.model == "v3" else 0)


def test_int8_is_as_accurate_as_float_in_stock_sherpa_onnx(real):
    count = sum(len(words(clip.text)) for clip in real.clips)
    with real.entry.remade("fp32") as floats:
        exact = errors_by_clip(real.clips, sherpa_texts(floats, real.clips)).sum()
    ours = real.errors_in_sherpa
    print(f"{real.model}: float {exact}, int8 {ours} word errors in {count}")
    assert ours / count < 0.05
    assert (ours - exact) / count < 0.005


def test_the_float_graphs_give_what_transformers_gives(real, tmp_path):
    blueprint = real.entry.blueprint
    if not blueprint.model.is_ctc:  # Transformers' search needs a file that an export does not
        hub, downloads = blueprint.checkpoint.hub, real.entry.workspace.artifact("downloads")
        fetch_from_hub(hub.repo, hub.revision, "generation_config.json", downloads, checksum=None, advice="")
    model = load(real.saved)
    processor = transformers.AutoProcessor.from_pretrained(real.saved)
    recognizer = Recognizer.load(blueprint.model, blueprint.geometry, float_paths(real, tmp_path))
    for clip in real.clips[:2]:
        (frames,), tokens = recognizer.frames(clip), [300, 500]
        theirs = logits(model, log_mel(clip.samples, blueprint.model.mels, True), tokens)
        assert relative_error(our_logits(recognizer.heads, frames, tokens), theirs, axis=-1) < 1e-3
        with torch.inference_mode():
            generated = model.generate(**processor(clip.samples, sampling_rate=SAMPLE_RATE))
        (text,) = processor.batch_decode(getattr(generated, "sequences", generated), skip_special_tokens=True)
        assert recognizer.text(frames) == text.strip() != ""


def test_a_long_recording_is_within_a_point_of_its_clips(real):
    """v3's clips are joined end to end, and the CTC model's with pauses. The benchmark gives each every kind."""
    name, clips, pause = next(islice(recordings(real.clips), list(MODELS).index(real.model), None))
    joined = join_clips(name, clips, [pause])
    errors = word_errors(joined.text, Model(real.folder).transcribe(joined.samples).text)
    count = len(words(joined.text))
    print(f"{real.model}: {real.errors_in_sherpa} errors in {count} words alone, {errors} {name}")
    assert errors - real.errors_in_sherpa <= count / 100


@only_ctc
def test_subtitles_evaluate_and_the_example_keep_the_words_of_a_long_recording(real, tmp_path):
    joined = join_clips("joined", real.clips[::8], [1])
    write_wav(tmp_path / "long.wav", joined.samples)
    subtitles = command(tmp_path, "nemo2onnx", "transcribe", real.folder, "long.wav", "--srt").stdout
    cues = [cue.split("\n") for cue in subtitles.strip().split("\n\n")]
    example = command(tmp_path, sys.executable, real.folder / "example.py", "long.wav").stdout
    heard = [line for line in example.splitlines() if not line.startswith("real-time factor")]
    for text in (" ".join(line for cue in cues for line in cue[2:]), *heard):
        assert word_errors(joined.text, text) < 0.08 * len(words(joined.text))
    assert all(len(cue) <= 4 and max(map(len, cue[2:])) <= 42 for cue in cues)
    times = [time for cue in cues for time in cue[1].split(" --> ")]
    assert times == sorted(times)
    (tmp_path / "long.jsonl").write_bytes(manifest_line({"audio_filepath": "long.wav", "text": joined.text}))
    (result,) = json.loads(
        command(tmp_path, "nemo2onnx", "evaluate", "long.jsonl", real.folder, "--json").stdout
    ).values()
    assert result["summary"]["scores"]["all"]["rate"] < 0.08


def test_a_tune_before_the_speech_adds_no_word(real):
    time, model, clip = np.arange(SAMPLE_RATE // 2) / SAMPLE_RATE, Model(real.folder), real.clips[0]
    notes = (sum(np.sin(2 * np.pi * n * hz * time) / n for n in range(1, 6)) for hz in [220, 262, 330, 294] * 4)
    tune = np.concatenate([0.08 * np.exp(-5 * time) * note for note in notes]).astype(np.float32)
    assert model.transcribe(tune).text == ""
    assert words(model.transcribe(np.concatenate([tune, clip.samples])).text)[0] == words(clip.text)[0]


@only_v3
def test_hotwords_mend_names_that_the_model_misspells(real, tmp_path):
    """The hotwords are the longer words of the transcripts that it gets wrong without them."""
    clips = real.clips[:40]
    files = {graph: str(real.folder / f"{graph}.int8.onnx") for graph in ("encoder", "decoder", "joiner")}
    recognizer = sherpa_onnx.OfflineRecognizer.from_transducer(
        **files,
        tokens=str(real.folder / "tokens.txt"),
        model_type="nemo_transducer",
        num_threads=os.process_cpu_count(),
        decoding_method="modified_beam_search",
        modeling_unit="bpe",
        bpe_vocab=str(real.folder / "bpe.vocab"),
        hotwords_score=2.0,
    )

    def missed(clip, hotwords=None):
        stream = recognizer.create_stream(hotwords)
        stream.accept_waveform(SAMPLE_RATE, clip.samples)
        recognizer.decode_stream(stream)
        return {word for word in words(clip.text) if len(word) >= 6} - set(words(stream.result.text))

    before = {clip: wrong for clip in clips if (wrong := missed(clip))}
    after = [missed(clip, "/".join(f"{w}/{w.title()}" for w in sorted(wrong))) for clip, wrong in before.items()]
    wanted, left = sum(map(len, before.values())), sum(map(len, after))
    print(f"Hotwords mended {wanted - left} of {wanted} words")
    assert wanted - left >= max(2, wanted / 3)


@pytest.mark.limits
@only_v3
def test_the_gate_on_long_recordings_fails_a_runtime_that_cuts_too_seldom(real, tmp_path, monkeypatch):
    workspace = real.entry.workspace
    candidate = read_candidate(Context(workspace, read_params(workspace.params), real.entry.key, tmp_path))
    # The gate hears five minutes by default, which is more than this export was given.
    blueprint, params = candidate.blueprint, read_params(workspace.params)
    amounts = {"calibration_minutes": 3, "trial_minutes": 5}
    settings = params.speech_of(blueprint.variant.checkpoint).model_copy(update=amounts)
    paths = prepare.SpeechPaths(workspace.path(settings.source), workspace.downloads, tmp_path)
    prepare.prepare_speech(settings, blueprint.checkpoint, blueprint.model, paths, tmp_path / "speech")
    candidate = replace(candidate, speech=tmp_path / "speech/gates")
    for name, value in {"WHOLE_CLIP": 2000, "CUT_RANGE": (1000, 1900), "LONGEST_PIECE": 0, "MOST_RETRIES": 0}.items():
        monkeypatch.setattr(pieces, name, value)
    bundle = Model(real.folder).bundle
    check = long_recordings(candidate, Recognizer.load(bundle.model, bundle.geometry, bundle.graphs))
    print(check)
    assert check.verdict == "failed"


@pytest.mark.limits
@only_v3
def test_the_stock_int8_recipe_fails_the_trial(real, tmp_path):
    blueprint, workspace = real.entry.blueprint, real.entry.workspace
    params, trial = (
        read_params(workspace.params),
        read_clips(workspace.artifact("speech", blueprint.variant.checkpoint, "trial")),
    )
    clips = [clip for index, clip in enumerate(trial) if index < 15 or clip.name in HARD_CLIPS]
    stock = {graph: real.entry.stock() / f"{graph}.int8.onnx" for graph in ("encoder", "decoder", "joiner")}
    model, geometry = blueprint.model, blueprint.geometry
    exact = hear(MeasuredRecognizer(model, geometry, float_paths(real, tmp_path), tmp_path), clips, "float")
    recognizer = MeasuredRecognizer(model, geometry, stock, tmp_path)
    failed = failures(try_plan(recognizer, clips, exact, params.gates.int8, params.calibration, True))
    print(*failed, sep="\n")
    assert "encoder" in {check.name for check in failed}
