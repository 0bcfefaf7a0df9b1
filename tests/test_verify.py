"""`nemo2onnx verify`, on sound archives and on ones that were damaged or tampered with."""

import shutil
import tarfile
from pathlib import Path

import pytest
from workspaces import command

from nemo2onnx.cli import verify
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, sha256_of, write_json
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.unpacking import unpack
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.shipped import SHIPPED

RELEASED = Path(__file__).parent / "released/archive-0.2.1.tar.bz2"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return unpack(RELEASED, tmp_path_factory.mktemp("released"))


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "model")


def edit_manifest(folder, change):
    manifest = read_json(folder / "manifest.json")
    change(manifest)
    write_json(folder / "manifest.json", manifest)


def vouch_for(folder, name):
    edit_manifest(folder, lambda manifest: manifest["files"].update({name: sha256_of(folder / name)}))


def test_an_archive_of_0_2_1_passes_and_leaves_nothing_behind(tmp_path):
    output = command(tmp_path, "nemo2onnx", "verify", RELEASED).stdout
    assert all(text in output for text in (": OK", sha256_of(RELEASED), "No SHA256SUMS", "0 word errors in 12"))
    assert not list((tmp_path / "cache/nemo2onnx").iterdir())


@pytest.mark.parametrize("key", ["unified-560ms-int8", "eou-160ms-int8", "eou-1280ms-fp16", "nemotron-320ms-int8"])
def test_each_kind_of_archive_passes(demo, key, capsys):
    verify.run(demo.archive(read_params(demo.params).builds[key].archive))
    output = capsys.readouterr().out
    assert all(text in output for text in ("as SHA256SUMS lists it", "0 word errors in 12", "Do not ship"))


def other_sample(folder):
    write_wav(folder / "test_wavs/0.wav", read_audio(SHIPPED / "10.flac"))
    vouch_for(folder, "test_wavs/0.wav")


def unloadable(folder):
    (folder / "joiner.int8.onnx").write_bytes(b"not a graph")
    vouch_for(folder, "joiner.int8.onnx")


def unlisted_graph(folder):
    edit_manifest(folder, lambda manifest: manifest["files"].pop("encoder.int8.onnx"))


def manifest_with(**values):
    return lambda folder: edit_manifest(folder, lambda manifest: manifest.update(values))


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda folder: (folder / "tokens.txt").write_text("a 0\n"), "changed: 'tokens.txt'"),
        (lambda folder: (folder / "bpe.vocab").unlink(), "missing: 'bpe.vocab'"),
        (lambda folder: (folder / "test_wavs/numpy.py").touch(), "not listed: 'test_wavs/numpy.py'"),
        (lambda folder: (folder / "link").symlink_to("tokens.txt"), "'link', which is not a plain file"),
        (lambda folder: (folder / "manifest.json").unlink(), "has no manifest.json"),
        (lambda folder: (folder / "manifest.json").write_text("[1"), "is damaged"),
        (lambda folder: edit_manifest(folder, lambda manifest: manifest.pop("gates")), "has not been packed"),
        (unlisted_graph, "not listed: 'encoder.int8.onnx'"),
        (manifest_with(tokens="../tokens.txt"), "missing: '../tokens.txt'"),
        (manifest_with(files=[]), "is damaged"),
        (manifest_with(format_version=99), "newer nemo2onnx"),
        (manifest_with(gates={"features": "passed", "int8 text": "failed"}), "gates: 'int8 text'"),
        (manifest_with(gates={}), "lists none"),
        (unloadable, "does not load"),
        (other_sample, "mishears its sample"),
    ],
)
def test_damage_is_named_in_a_line_or_two(folder, damage, message):
    damage(folder)
    with pytest.raises(UserError) as raised:
        verify.run(folder)
    assert message in str(raised.value)
    assert len(str(raised.value).splitlines()) <= 2


def test_a_model_is_held_to_what_nemo_heard_and_not_to_the_true_text(folder, capsys):
    heard = read_json(folder / "manifest.json")["sample"]["text"]
    edit_manifest(folder, lambda manifest: manifest["sample"].update(text="words that it never learned", heard=heard))
    verify.run(folder)
    assert "0 word errors in 12" in capsys.readouterr().out


def test_the_archives_own_code_is_never_run(folder, tmp_path):
    (folder / "example.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    vouch_for(folder, "example.py")
    verify.run(folder)
    assert not (tmp_path / "ran").exists()


def test_a_download_that_is_cut_or_repacked_fails(folder, tmp_path):
    archive = tmp_path / "model.tar.bz2"
    archive.write_bytes(RELEASED.read_bytes()[:-2000])
    with pytest.raises(UserError, match=r"damaged|cut short"):
        verify.run(archive)
    with tarfile.open(archive, "w") as tar:
        tar.add(folder, folder.name)
    (tmp_path / "SHA256SUMS").write_text(f"{sha256_of(RELEASED).upper()} *{archive.name}\r\n", "utf-8-sig")
    with pytest.raises(UserError, match="does not have the SHA-256"):
        verify.run(archive)


def test_the_archive_is_judged_and_not_the_copy_that_transcribe_keeps(capsys):
    (Bundle.open(RELEASED).folder / "tokens.txt").unlink()
    verify.run(RELEASED)
    assert ": OK" in capsys.readouterr().out
