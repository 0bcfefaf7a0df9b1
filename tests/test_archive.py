import bz2
import hashlib
import io
import json
import os
import random
import shutil
import subprocess
import tarfile
import tracemalloc
from functools import partial

import pytest

from nemo2onnx.core.errors import UserError
from nemo2onnx.export.pack import bzip2
from nemo2onnx.export.pack.archive import write_archive
from nemo2onnx.export.pack.bzip2 import PIECE_BYTES

WEIGHTS = random.Random(0).randbytes(2 * PIECE_BYTES + 5)


@pytest.fixture
def pack(tmp_path_factory):
    return partial(write_archive, indexes=tmp_path_factory.mktemp("blocks"), scratch=tmp_path_factory.mktemp("scratch"))


def decompress_one_stream(compressed):
    decompressor = bz2.BZ2Decompressor()
    content = decompressor.decompress(compressed)
    assert decompressor.eof
    assert decompressor.unused_data == b""
    return content


def unpack(archive):
    with tarfile.open(fileobj=io.BytesIO(decompress_one_stream(archive.read_bytes()))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def runs(generator, size, lengths):
    content = bytearray()
    while len(content) < size:
        content += generator.randbytes(1) * generator.choice(lengths)
    return bytes(content[:size])


def test_members_are_sorted_plain_and_anonymous(pack, tmp_path, capsys):
    (tmp_path / "weights").write_bytes(WEIGHTS)
    (tmp_path / "hard").hardlink_to(tmp_path / "weights")
    (tmp_path / "soft").symlink_to("weights")
    files = {"wavs/é.wav": b"RIFF", "c": tmp_path / "soft", "b": tmp_path / "hard", "a": tmp_path / "weights"}
    archive = tmp_path / "release/out.tar.bz2"
    assert pack(files, "top", archive) == hashlib.sha256(archive.read_bytes()).hexdigest()
    with tarfile.open(archive) as tar:
        members = tar.getmembers()
    folder, file = (tarfile.DIRTYPE, 0o755), (tarfile.REGTYPE, 0o644)
    assert [member.name for member in members] == ["top", "top/a", "top/b", "top/c", "top/wavs", "top/wavs/é.wav"]
    assert [(member.type, member.mode) for member in members] == [folder, file, file, file, folder, file]
    assert {(m.mtime, m.uid, m.gid, m.uname, m.gname) for m in members} == {(1_577_836_800, 0, 0, "", "")}
    assert list(unpack(archive).values()) == [WEIGHTS, WEIGHTS, WEIGHTS, b"RIFF"]
    assert list(archive.parent.iterdir()) == [archive]
    assert capsys.readouterr().err == ""


def test_bytes_depend_on_neither_threads_nor_order(pack, tmp_path, monkeypatch):
    items = [("weights", WEIGHTS), ("tokens.txt", b"a 0\n")]
    hashes = set()
    for threads in (1, 2, 7):
        monkeypatch.setattr(os, "cpu_count", lambda threads=threads: threads)
        items.reverse()
        hashes.add(pack(dict(items), "top", tmp_path / "out.tar.bz2"))
    assert len(hashes) == 1


@pytest.mark.skipif(not (shutil.which("bzip2") and shutil.which("tar")), reason="needs the bzip2 and tar programs")
def test_stock_programs_read_it_with_a_long_top_folder(pack, tmp_path):
    top, archive = "long-name-" * 17, tmp_path / "out.tar.bz2"
    pack({"deep/weights": WEIGHTS, "empty": b""}, top, archive)
    for command in (["bzip2", "-t", archive], ["tar", "xjf", archive, "-C", tmp_path]):
        assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    assert (tmp_path / top / "deep/weights").read_bytes() == WEIGHTS
    assert (tmp_path / top / "empty").read_bytes() == b""


@pytest.mark.parametrize("seed", range(6))
def test_any_content_round_trips(pack, tmp_path, seed):
    generator = random.Random(seed)
    files = {}
    for size in (0, 1, 511, 512, 513, generator.randrange(20_000), PIECE_BYTES - 1 + seed % 3):
        lengths = generator.choice([[1], [4], [3, 4, 5], [1, 255, 256, 259], [PIECE_BYTES]])
        files[f"{generator.randrange(3)}/{size}"] = runs(generator, size, lengths)
    pack(files, "top", tmp_path / "out.tar.bz2")
    assert unpack(tmp_path / "out.tar.bz2") == {f"top/{name}": content for name, content in files.items()}


def test_piece_that_grows_the_most_fits_one_block():
    values = (2 * (byte // 2) + index % 2 for index, byte in enumerate(WEIGHTS[: PIECE_BYTES // 4]))
    piece = b"".join(bytes([value]) * 4 for value in values)
    assert b"".join(bzip2.stream([bzip2.compress_block(piece)])) == bz2.compress(piece, bzip2.LEVEL)


@pytest.mark.parametrize("count", [0, 300])
def test_blocks_splice_at_every_bit_offset(count):
    pieces = [WEIGHTS[:size] for size in range(1, count + 1)]
    assert decompress_one_stream(b"".join(bzip2.stream(map(bzip2.compress_block, pieces)))) == b"".join(pieces)


def test_memory_does_not_grow_with_the_archive(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    (tmp_path / "weights").write_bytes(bytes(100 * PIECE_BYTES))
    tracemalloc.start()
    pack({"weights": tmp_path / "weights"}, "top", tmp_path / "out.tar.bz2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * PIECE_BYTES


@pytest.mark.parametrize("damage", [None, "bit", "cut", "gone", "index", "swapped"])
def test_shared_blocks_are_compressed_once_and_never_trusted(tmp_path, monkeypatch, damage):
    first, second, indexes = tmp_path / "first.tar.bz2", tmp_path / "second.tar.bz2", tmp_path / "blocks"
    files = {"a": b"differs", "weights": WEIGHTS + b"second"}
    alone = write_archive(files, "second", tmp_path / "alone/second.tar.bz2", tmp_path / "other", tmp_path)
    write_archive({"weights": WEIGHTS + b"first"}, "first", first, indexes, tmp_path)
    data, index = first.read_bytes(), indexes / "first.tar.bz2.json"
    if damage == "bit":
        first.write_bytes(data[:9999] + bytes([data[9999] ^ 4]) + data[10000:])
    elif damage == "cut":
        first.write_bytes(data[:9999])
    elif damage == "gone":
        first.unlink()
    elif damage == "index":
        index.write_text('{"a": [1')
    elif damage == "swapped":
        places = json.loads(index.read_text())
        index.write_text(json.dumps(dict(zip(places, reversed(places.values()), strict=True))))
    compressed, compress = [], bzip2.compress_block
    monkeypatch.setattr(bzip2, "compress_block", lambda piece: compressed.append(len(piece)) or compress(piece))
    assert write_archive(files, "second", second, indexes, tmp_path) == alone
    assert compressed.count(PIECE_BYTES) == {None: 0, "bit": 1}.get(damage, 2)


def test_failure_leaves_the_old_archive(pack, tmp_path):
    archive = tmp_path / "out.tar.bz2"
    archive.write_bytes(b"old")
    with pytest.raises(UserError, match="Is a directory"):
        pack({"a": WEIGHTS, "b": tmp_path}, "top", archive)
    assert list(tmp_path.iterdir()) == [archive]
    assert archive.read_bytes() == b"old"


@pytest.mark.parametrize("name", ["../outside", "/outside"])
def test_members_stay_inside_the_top_folder(pack, tmp_path, name):
    with pytest.raises(ValueError, match="not a path inside"):
        pack({name: b""}, "top", tmp_path / "out.tar.bz2")
