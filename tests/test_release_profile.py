"""The release profile's own speech and record, with a loopback server in place of the real addresses."""

import functools
import hashlib
import io
import json
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from huggingface_hub import constants
from workspaces import Sandbox

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.parity import candidate, gates
from nemo2onnx.export.speech_sets import fleurs, prepare
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.clips import read_clips
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import non_english_rows
from nemo2onnx.stages import metadata
from nemo2onnx.stages.context import Context
from nemo2onnx.stages.parity import read_candidate

pytestmark = pytest.mark.lengthy
ROWS = read_manifest(prepare.SHIPPED / "manifest.jsonl")
KEY = "unified-offline-int8"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Shipped clips in the corpus's layout, and another as its well-known sample."""
    (folder := tmp_path / "served").mkdir()
    sample, *rows = (row for row in ROWS if row.path.stem.isdigit())
    write_wav(folder / "sample.wav", read_audio(sample.path))
    with tarfile.open(folder / "corpus.tar.gz", "w:gz") as archive:
        for speaker, row in enumerate(rows[:15], 1):
            stem = f"LibriSpeech/dev-clean-2/{speaker}/7/{speaker}-7"
            archive.add(row.path, f"{stem}-0000.flac")
            line = f"{speaker}-7-0000 {row.text.upper()}\n".encode()
            member = tarfile.TarInfo(f"{stem}.trans.txt")
            member.size = len(line)
            archive.addfile(member, io.BytesIO(line))
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, file in (("SAMPLE", "sample.wav"), ("CORPUS", "corpus.tar.gz")):
            monkeypatch.setattr(prepare, f"{name}_URL", f"http://127.0.0.1:{server.server_port}/{file}")
            monkeypatch.setattr(
                prepare, f"{name}_CHECKSUM", f"md5:{hashlib.md5((folder / file).read_bytes()).hexdigest()}"
            )
        monkeypatch.setattr(
            constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}",
        )
        for module in (prepare, gates, candidate, metadata):
            monkeypatch.setattr(module, "SAMPLE_TEXT", sample.text)
        yield folder, sample
        server.shutdown()


@pytest.fixture
def release(tmp_path):
    workspace = Sandbox.new(tmp_path / "release", "release")
    workspace.edit("conf/checkpoint/unified.yaml", "file: null", f"file: {PACKAGE / 'standins/data/unified.nemo'}")
    workspace.configure()
    return workspace


@pytest.mark.slow
def test_a_release_is_gated_on_the_downloaded_speech_and_reports_on_the_record_without_blocking(served, release):
    folder, sample = served
    release.make(KEY)
    assert release.archive("sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming").exists()
    bundle, record = release.artifact("bundles", KEY), read_json(release.parity(KEY))["record"]
    assert (bundle / "test_wavs/0.wav").read_bytes() == (folder / "sample.wav").read_bytes()
    readme = (bundle / "README.md").read_text("utf-8")
    assert all(text in readme for text in ("Licensed by NVIDIA Corporation", "Panayotov"))
    assert "Do not ship" not in readme
    assert record["recorded"].startswith("Well, I don't wish")
    assert (record["ours"], record["identical"]) == (sample.text, False)


def test_speech_that_cannot_be_downloaded_names_the_setting_that_does_without(served, release):
    (served[0] / "corpus.tar.gz").unlink()
    with pytest.raises(UserError, match=r"set speech\.source"):
        release.make(KEY, stop="speech")


def serve_fleurs(folder, language):
    """Shipped clips in FLEURS' layout. The archive is cut short well after them, so reading all of it would fail."""
    data = folder / f"datasets/google/fleurs/resolve/{fleurs.REVISION}/data/{fleurs.SETS[language[:2]]}"
    (data / "audio").mkdir(parents=True)
    lines, archive = [], data / "audio/dev.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        for number, row in enumerate(row for row in non_english_rows() if row.language == language):
            write_wav(data / "clip.wav", samples := read_audio(row.path))
            packed.add(data / "clip.wav", f"dev/{number}.wav")
            lines.append(f'{number}\t{number}.wav\t"{row.text.title()}\t{row.text}\ta | b\t{len(samples)}\tFEMALE\n')
        (data / "rest").write_bytes(np.random.default_rng(0).bytes(1 << 20))
        packed.add(data / "rest", "dev/rest.wav")
    archive.write_bytes(archive.read_bytes()[: -1 << 19])
    (data / "dev.tsv").write_text("".join(lines), "utf-8")


@pytest.fixture
def multilingual(tmp_path, monkeypatch):
    monkeypatch.setattr(fleurs, "SECONDS", 25)
    workspace = Sandbox.new(tmp_path / "release", "release")
    workspace.edit("conf/checkpoint/nemotron.yaml", "file: null", f"file: {PACKAGE / 'standins/data/nemotron.nemo'}")
    workspace.edit("conf/checkpoint/nemotron.yaml", "[de-DE, es-ES, hi-IN, ru-RU]", "[de-DE, ru-RU, haw-US]")
    workspace.configure()
    return workspace


def test_a_real_multilingual_model_gets_the_start_of_fleurs_and_no_synthetic_clip(served, multilingual):
    serve_fleurs(served[0], "de-DE")
    with pytest.raises(UserError, match=r"(?s)ru_ru.*--speech"):
        multilingual.make("nemotron-1120ms-int8", stop="speech")
    serve_fleurs(served[0], "ru-RU")
    multilingual.make("nemotron-1120ms-int8", start="speech")
    trial = read_clips(multilingual.artifact("speech", "nemotron", "trial"))
    assert {clip.name.partition("-")[0] for clip in trial} == {
        "speech",
        "fleurs",
        "shortest",
        "quiet",
        "silence",
        "long",
    }
    assert {clip.language for clip in trial if clip.name.startswith("fleurs")} == {"de-DE", "ru-RU", "auto"}
    languages = read_json(multilingual.parity("nemotron-1120ms-int8"))["languages"]
    assert languages["tested"] == ["de", "en", "ru"]
    assert {"es", "haw", "hi"} <= set(languages["not_tested"])


@pytest.mark.slow
def test_with_its_own_speech_nothing_is_downloaded_and_neither_the_sample_nor_an_unknown_language_decides(
    multilingual, tmp_path
):
    rows = [{"audio_filepath": str(row.path), "text": row.text, "lang": "en"} for row in ROWS[2:18]]
    rows += [row | {"text": "ceci n est pas ce qui se dit", "lang": "fr"} for row in rows[:3]]
    (tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    multilingual.configure(f"speech.source={tmp_path / 'own.jsonl'}")
    multilingual.make(key := "nemotron-1120ms-int8")
    assert not multilingual.artifact("downloads").exists()
    assert read_json(multilingual.parity(key))["languages"]["tested"] == ["en"]
    examined = read_candidate(Context(multilingual, multilingual.settings, key, tmp_path))
    assert {case.clip.name for case in examined.cases}.isdisjoint({"sample", "one-word"})
    assert "fr-FR" in {case.clip.language for case in examined.all_cases} - {
        case.clip.language for case in examined.cases
    }
    multilingual.stage("evaluate", key)
    summary = read_json(multilingual.artifact("evaluation", f"{key}.json"))
    assert (summary["scores"]["all"]["errors"], summary["float_score"]["errors"]) == (0, 0)
    assert summary["scores"]["fr-FR, not a language of the model"]["rate"] > 0.5
