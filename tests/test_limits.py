"""Checkpoints and archives that unpack to far more than they should."""

import gzip
import io
import pickle
import random
import tarfile
import zipfile

import pytest
import torch
import yaml

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.nemo_file import CONFIG, WEIGHTS, StateDict, read_config
from nemo2onnx.runtime.bundle import Bundle

UNIFIED = PACKAGE / "standins/data/unified.nemo"


def header(name, size=0, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def with_member(folder, name, content):
    """The stand-in, with one member replaced."""
    with tarfile.open(UNIFIED) as source, tarfile.open(folder / "model.nemo", "w") as archive:
        for member in source:
            file = source.extractfile(member)
            if member.name.endswith(name):
                member.size, file = len(content), io.BytesIO(content)
            archive.addfile(member, file)
    return folder / "model.nemo"


def saved(value):
    torch.save(value, file := io.BytesIO())
    return file.getvalue()


def rezipped(content, compression=zipfile.ZIP_STORED, pickled=None):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as source,
        zipfile.ZipFile(file := io.BytesIO(), "w", compression) as copy,
    ):
        for name in source.namelist():
            copy.writestr(name, pickled if pickled and name.endswith("data.pkl") else source.read(name))
    return file.getvalue()


@pytest.mark.parametrize("read", [read_config, Bundle.open], ids=["checkpoint", "archive"])
@pytest.mark.parametrize(
    "content, message",
    [
        (header("top/zeros", 1 << 30) + bytes(1 << 20), "unpacks to more than 13[45],"),
        (b"".join(header(f"top/{index}") for index in range(1001)), "1000 files"),
        (header("name", 1 << 20, tarfile.GNUTYPE_LONGNAME) + b"a" * (1 << 20) + header("x"), "damaged"),
        ((header("name", 1, tarfile.GNUTYPE_LONGNAME) + b"a".ljust(512, b"\0")) * 2000 + header("x"), "damaged"),
        (header("top/a") + header("top/b", -512), "damaged"),
    ],
    ids=["gzip bomb", "many files", "huge header", "chain of headers", "negative size"],
)
def test_a_tar_bomb_is_refused_before_it_unpacks(tmp_path, monkeypatch, read, content, message):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "bomb").write_bytes(gzip.compress(content + bytes(1024)))
    with pytest.raises(UserError, match=message):
        read(tmp_path / "bomb")
    assert not list(tmp_path.glob("cache/*/*"))


@pytest.mark.parametrize("read, name", [(read_config, CONFIG), (Bundle.open, "top/manifest.json")])
def test_a_text_too_large_to_read_whole_is_refused(tmp_path, monkeypatch, read, name):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "bomb").write_bytes(header(name, 65 << 20))
    with pytest.raises(UserError, match=r"limit .* 67,108,864"):
        read(tmp_path / "bomb")


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz"])
def test_a_flipped_byte_in_an_archive_is_called_damage(tmp_path, monkeypatch, compression):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "weights").write_bytes(random.Random(0).randbytes(1_200_000))
    with tarfile.open(path := tmp_path / "archive", f"w:{compression}") as archive:
        archive.add(tmp_path / "weights", "top/weights")
    content = bytearray(path.read_bytes())
    content[1_100_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match="is damaged"):
        Bundle.open(path)


def test_a_flipped_byte_in_a_gzipped_checkpoints_weights_is_called_damage(tmp_path):
    content = bytearray(UNIFIED.with_name("nemotron.nemo").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "model.nemo").write_bytes(content)
    with pytest.raises(UserError, match="damaged"):
        StateDict(tmp_path / "model.nemo", tmp_path)


@pytest.mark.parametrize(
    "text, message",
    [
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9)), "200,000 values"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500)), "32 levels"),
        (f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 1000}]", "200,000 values"),
        ("[" * 100 + "]" * 100, "32 levels"),
        ("a: &a [*a]", "names nothing"),
        ("a: !!python/object/apply:os.getcwd []", "cannot be read"),
        ("7", "not a mapping"),
    ],
    ids=["aliases", "deep aliases", "long alias", "deep", "circle", "code", "number"],
)
def test_a_config_that_expands_without_end_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_config(with_member(tmp_path, CONFIG, text.encode()))


def test_a_vocabulary_far_larger_than_nemotrons_passes(tmp_path):
    pieces = [f"▁{index}" for index in range(30_000)]
    text = yaml.dump({"labels": pieces}, Dumper=yaml.CSafeDumper)
    assert read_config(with_member(tmp_path, CONFIG, text.encode()))["labels"] == pieces


@pytest.mark.parametrize(
    "section, key, value",
    [("encoder", "att_chunk_context_size", [list(range(2000))] * 3), ("joint", "num_extra_outputs", 10**15)],
    ids=["contexts", "durations"],
)
def test_a_setting_that_would_be_spelled_out_without_end_is_refused(tmp_path, section, key, value):
    config = read_config(UNIFIED)
    config[section][key] = value
    with pytest.raises(UserError, match=key):
        describe(with_member(tmp_path, CONFIG, yaml.safe_dump(config).encode()))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: saved({"w": torch.zeros(1).half().expand(1 << 40)}), "not a plain state dict"),
        (lambda: saved({"w": torch.empty(1 << 40, device="meta")}), "not a plain state dict"),
        (lambda: saved({"w": torch.eye(2).to_sparse()}), "not a plain state dict"),
        (lambda: rezipped(saved({"w": torch.zeros(1000)}), zipfile.ZIP_DEFLATED), "was compressed"),
        (lambda: rezipped(saved({}), pickled=b"\x80\x02}q"), "is damaged"),
        (lambda: pickle.dumps({}), "is damaged"),
    ],
    ids=["expanded", "meta", "sparse", "deflated", "cut pickle", "bare pickle"],
)
def test_weights_that_are_not_what_their_bytes_suggest_are_refused(tmp_path, make, message):
    with pytest.raises(UserError, match=message):
        StateDict(with_member(tmp_path, WEIGHTS, make()), tmp_path)
