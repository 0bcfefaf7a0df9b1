"""Each kind of archive's example and endpoint loop, in its stock runtime, on what users really give them."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

from nemo2onnx.core.files import read_json
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows

ROWS = {row.path.stem: row for row in read_manifest(SHIPPED / "manifest.jsonl")}
SAMPLE = ROWS["sample"]
STREAMING = ["unified-1120ms-int8", "eou-160ms-int8", "eou-1280ms-fp16", "nemotron-160ms-int8"]
KINDS = ["unified-offline-int8", *STREAMING]


def run(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, encoding="utf-8", env=os.environ | variables, timeout=300
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def copy_of(demo, key, tmp_path):
    return shutil.copytree(demo.artifact("bundles", key), tmp_path / key, copy_function=shutil.copyfile)


@pytest.mark.parametrize("key", STREAMING)
def test_the_readmes_endpoint_loop_keeps_every_word(demo, key, tmp_path):
    folder, rng = copy_of(demo, key, tmp_path), np.random.default_rng(1)
    (folder / "live.py").write_text(re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[-1])
    rows = [ROWS[f"{index:02}"] for index in range(16)]
    pauses = [*rng.uniform(2.5, 4, 6), *[0] * 10]  # then over 20 s without one
    clips = [np.pad(read_audio(row.path), (0, int(16000 * pause))) for row, pause in zip(rows, pauses, strict=True)]
    write_wav(tmp_path / "talk.wav", np.trim_zeros(np.concatenate(clips), "b"))
    lines = run(folder / "live.py", tmp_path / "talk.wav").stdout.splitlines()
    assert lines[:6] == [row.text for row in rows[:6]]
    assert " ".join(lines) == " ".join(row.text for row in rows)
    assert not (folder / "__pycache__").exists()


@pytest.mark.parametrize("key", KINDS)
def test_an_example_writes_no_control_piece_and_marks_an_unknown_letter_in_any_encoding(demo, key, tmp_path):
    folder = copy_of(demo, key, tmp_path)
    table = folder / read_json(folder / "manifest.json")["tokens"]
    relabelled = {"<unk>": "<pad>", "bra": "<unk>", "dle": "<|nospeech|>", "cil": "ё"}
    table.write_text(re.sub(r"(?m)^\S+", lambda piece: relabelled.get(piece[0], piece[0]), table.read_text()))
    for length in (0, 1, 40, 400):
        write_wav(tmp_path / f"{length}.wav", np.zeros(length, np.float32))
    done = run(folder / "example.py", *tmp_path.glob("*.wav"), SAMPLE.path, PYTHONIOENCODING="cp1252")
    expected = SAMPLE.text.replace("zebra", "ze⁇").replace("needle", "nee").replace("pencil", "penё")
    assert (done.returncode, done.stdout.splitlines()) == (0, ["", "", "", "", expected])


def test_an_example_that_heard_nothing_at_all_still_ends_well_and_a_language_applies_to_the_files_after_it(
    demo, tmp_path
):
    example = demo.artifact("bundles", "nemotron-560ms-int8", "example.py")
    write_wav(tmp_path / "empty.wav", np.zeros(0, np.float32))
    assert run(example, tmp_path / "empty.wav").returncode == 0
    row = next(row for row in non_english_rows() if row.language == "ru-RU")
    right, wrong = run(example, "language=ru", row.path, "language=de", row.path).stdout.splitlines()
    assert right == row.text != wrong


@pytest.fixture(scope="module")
def odd_files(tmp_path_factory):
    """Those that must be heard, those that may be refused for their rate, and the others with what is said of them."""
    folder, samples = tmp_path_factory.mktemp("odd"), read_audio(SAMPLE.path)

    def saved(name, audio=samples, rate=16000, subtype=None, edit=bytes):
        soundfile.write(path := folder / name, audio, rate, subtype)
        path.write_bytes(edit(path.read_bytes()))
        return path

    def claiming(size):
        return lambda wav: wav[:40] + size.to_bytes(4, "little") + wav[44:]

    def tagged(wav):
        wav += b"id3 " + (20_000).to_bytes(4, "little") + bytes(20_000)
        return wav[:4] + (len(wav) - 8).to_bytes(4, "little") + wav[8:]

    def halved(data):
        return data[: len(data) // 2]

    heard = [
        saved("24.wav", subtype="PCM_24"),
        saved("float.wav", subtype="FLOAT"),
        saved("opposite.wav", np.stack([samples, -samples], 1)),
        saved("right.flac", np.stack([0 * samples, samples], 1)),
        saved("piped.wav", edit=claiming(2**32 - 1)),
        saved("tagged.wav", edit=tagged),
    ]
    rates = [saved(f"{rate}.wav", soxr.resample(samples, 16000, rate), rate) for rate in (44100, 96000)]
    told = {
        saved("stale.wav", edit=claiming(32000)): "longer than its header",
        saved("stale-in-silence.wav", np.pad(samples, (32000, 0)), edit=claiming(32000)): "longer than its header",
        saved("unclosed.wav", edit=claiming(0)): "longer than its header",
        saved("twice.mp3", edit=lambda data: 2 * data): "longer than its header",
        saved("cut.wav", edit=halved): "cut short",
        saved("cut.mp3", edit=halved): "cut short",
        saved("scaled.wav", samples * 32768, subtype="FLOAT"): "from -1 to 1",
        saved("nan.wav", samples * np.nan, subtype="FLOAT"): "from -1 to 1",
        saved("slow.wav", rate=40): "too low",
        saved("text.wav", edit=lambda _: b"no audio"): "not recognised",
        folder / "missing.wav": "No such file",
    }
    return heard, rates, told


@pytest.mark.parametrize("key", ["unified-offline-int8", "eou-160ms-int8", "eou-1280ms-fp16"])
def test_an_example_hears_a_file_rightly_or_says_why_not_and_does_the_rest(demo, key, odd_files):
    heard, rates, told = odd_files
    done = run(demo.artifact("bundles", key, "example.py"), *told, *rates, *heard)
    texts = dict(zip([*told, *rates, *heard], done.stdout.splitlines(), strict=True))
    if "1280" in key:
        told = told | dict.fromkeys(rates, "takes 16 kHz")
    for path, text in texts.items():
        said = "".join(line for line in done.stderr.splitlines() if str(path) in line)
        assert told[path] in said if path in told else (text, said) == (SAMPLE.text, ""), path
    assert done.returncode == 1
