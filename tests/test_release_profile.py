"""The release profile's own speech and record, with a loopback server in place of the real addresses."""

import functools
import hashlib
import io
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from workspaces import Sandbox

from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json
from nemo2onnx.parity import gates
from nemo2onnx.speech import prepare
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.manifest import read_manifest
from nemo2onnx.stages import metadata
from nemo2onnx.workspace import PACKAGE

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
        for module in (prepare, gates, metadata):
            monkeypatch.setattr(module, "SAMPLE_TEXT", sample.text)
        yield folder, sample
        server.shutdown()


@pytest.fixture
def release(tmp_path):
    workspace = Sandbox.new(tmp_path / "release", "release")
    workspace.edit("conf/checkpoint/unified.yaml", "file: null", f"file: {PACKAGE / 'standins/data/unified.nemo'}")
    workspace.configure()
    return workspace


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
