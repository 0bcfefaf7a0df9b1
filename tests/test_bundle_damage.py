"""A bundle's token table, the cache that archives are unpacked into, and what macOS and Windows add to both."""

import io
import random
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from nemo2onnx.cli import verify
from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import file_hashes
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.token_table import read_pieces
from nemo2onnx.runtime.unpacking import unpack

CLUTTER = [".DS_Store", "._tokens.txt", "test_wavs/Thumbs.db", "Desktop.ini", "__MACOSX/a/._b", "a:Zone.Identifier"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return unpack(Path(__file__).parent / "released/archive-0.2.1.tar.bz2", tmp_path_factory.mktemp("released"))


@pytest.fixture
def folder(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "model")


def repacked(folder, *beside):
    with tarfile.open(archive := folder.with_suffix(".tar"), "w") as tar:
        for name in beside:
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
        tar.add(folder, folder.name)
    return archive


def test_any_change_to_the_token_table_is_refused_but_for_its_line_endings(folder, sound):
    table, rng = (folder / "tokens.txt").read_bytes(), random.Random(0)
    for at in [0, *rng.sample(range(len(table) - 1), 30)]:
        for damaged in (table[:at], table[:at] + bytes([table[at] ^ 1 << rng.randrange(8)]) + table[at + 1 :]):
            (folder / "tokens.txt").write_bytes(damaged)
            with pytest.raises(UserError, match=r"is damaged: its tokens\.txt"):
                Bundle.open(folder)
    (folder / "tokens.txt").write_bytes(table.replace(b"\n", b"\r\n"))
    assert Bundle.open(folder).model.pieces == Bundle.open(sound).model.pieces


@pytest.mark.parametrize("table", ["", "a 0\nb 1\n", "a 0\n<blk> 2\n", "b 1\na 0\n<blk> 2\n", "a\nb\n", "<blk>\n"])
def test_a_table_without_a_hash_must_still_be_whole_and_in_order(tmp_path, table):
    (tmp_path / "vocab.txt").write_text(table)
    with pytest.raises(UserError, match="cut short or out of order"):
        read_pieces(tmp_path / "vocab.txt", None, tmp_path)


@pytest.mark.parametrize("table", ["0 0\n\u2028 1\n<blk> 2\n", "0\n\u2028\n<blk>\n"])
def test_both_kinds_of_table_are_read(tmp_path, table):
    (tmp_path / "vocab.txt").write_bytes(table.encode())
    assert read_pieces(tmp_path / "vocab.txt", None, tmp_path) == ("0", "\u2028")


def zero_the_weights(kept):
    (kept / "encoder.int8.onnx").write_bytes(bytes((kept / "encoder.int8.onnx").stat().st_size))


@pytest.mark.parametrize(
    "damage",
    [
        lambda kept: [path.unlink() for path in files_in(kept.parent).values()],
        lambda kept: (kept / "joiner.int8.onnx").unlink(),
        lambda kept: (kept / "manifest.json").write_text((kept / "manifest.json").read_text().replace("true", "false")),
        lambda kept: kept.with_suffix(".json").write_text("[1"),
        zero_the_weights,
        shutil.rmtree,
    ],
)
def test_a_damaged_cache_mends_itself_and_a_sound_one_is_kept(folder, damage, capsys):
    archive = repacked(folder)
    kept = Bundle.open(archive).folder
    (kept / ".DS_Store").touch()
    Bundle.open(archive)
    assert capsys.readouterr().err.count("Unpacking") == 1
    damage(kept)
    with ThreadPoolExecutor(3) as pool:
        assert {bundle.folder for bundle in pool.map(Bundle.open, [archive] * 3)} == {kept}
    assert file_hashes(kept) == file_hashes(folder)


def test_what_macos_and_windows_add_is_ignored_in_a_folder_and_in_a_repacked_archive(folder, sound, capsys):
    for name in CLUTTER:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(8))
    assert file_hashes(folder) == file_hashes(sound)
    for bundle in (folder, repacked(folder, "._model", ".DS_Store", "__MACOSX/model/._tokens.txt")):
        assert Bundle.open(bundle).why_unverified() is None
        verify.run(bundle)
        assert ": OK" in capsys.readouterr().out
