"""What `transcribe` and the API take: folders, pipes, calls, bytes, open files and any sample rate."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soxr
from recordings import video, write

from nemo2onnx.api import AudioFault, Model, Transcript, UserError
from nemo2onnx.core.files import check_output, write_output
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED

ROWS = {row.path.stem: row for row in read_manifest(SHIPPED / "manifest.jsonl")}
SAMPLE, TEXT = ROWS["sample"].samples(), ROWS["sample"].text


@pytest.fixture
def model(demo):
    return Model(demo.artifact("bundles", "unified-offline-int8"), 1)


@pytest.fixture
def transcribe(demo, tmp_path):
    def run(*arguments, piped=b""):
        start = [
            Path(sys.executable).with_name("nemo2onnx"),
            "transcribe",
            demo.artifact("bundles", "unified-offline-int8"),
        ]
        done = subprocess.run([*start, *arguments], cwd=tmp_path, input=piped, capture_output=True)
        return done.returncode, os.fsdecode(done.stdout), done.stderr.decode()

    return run


def test_the_api_takes_bytes_open_files_and_any_rate(model, tmp_path):
    data = write(tmp_path / "a.m4a", SAMPLE).read_bytes()
    (moved := io.BytesIO(b"junk" + data)).read(4)
    with (tmp_path / "a.m4a").open("rb") as file:
        assert {model.transcribe(audio).text for audio in (data, file, file, moved)} == {TEXT}
    for rate in (22050, 48000):
        samples = soxr.resample(SAMPLE, 16000, rate)
        whole = model.transcribe(samples, None, sample_rate=rate)
        assert whole.text == TEXT
        assert Transcript.joined(model.utterances(np.array_split(samples, 99), sample_rate=rate)) == whole
    with pytest.warns(AudioFault, match="cut short"):
        assert model.transcribe(ROWS["sample"].path.read_bytes()[:60000]).text.startswith(TEXT[:15])


MISTAKES = {
    "16-bit scale": lambda model: model.transcribe(SAMPLE * 32768),
    "as sample_rate=": lambda model: model.transcribe((SAMPLE, 16000)),
    "language is of type int": lambda model: model.transcribe(SAMPLE, 16000),
    "one row": lambda model: model.transcribe(np.stack([SAMPLE, SAMPLE])),
    "not object": lambda model: model.transcribe(None),
    "sample rate must be": lambda model: model.transcribe(SAMPLE, sample_rate=16),
    "frombuffer": lambda model: model.transcribe(SAMPLE.tobytes(), sample_rate=16000),
    "Cannot decode": lambda model: model.transcribe(bytes(9000)),
    "mode 'rb'": lambda model: model.transcribe(io.StringIO("a")),
    "within a file": lambda model: model.transcribe(SAMPLE, channel=0),
    "use transcribe_channels": lambda model: model.transcribe("a.wav", channel="each"),
    "Cannot read": lambda model: model.transcribe("a\0b"),
    "bundle is of type NoneType": lambda model: Model(None),
    "threads must be": lambda model: Model(model.bundle.folder, -1),
}


def test_mistakes_with_the_api_are_named(model):
    for cause, mistake in MISTAKES.items():
        with pytest.raises(UserError, match=cause):
            mistake(model)


def test_a_call_is_heard_side_by_side(model, transcribe, tmp_path):
    call, turns = np.zeros((2, 20 * 16000), np.float32), [(0, 0, "10"), (1, 6, "11"), (0, 12, "12")]
    for channel, start, name in turns:
        samples = ROWS[name].samples()
        call[channel, start * 16000 :][: len(samples)] = samples
    data = write(tmp_path / "call.wav", call).read_bytes()
    lines = [f"[{channel}] {ROWS[name].text}" for channel, _, name in turns]
    sides = [f"{ROWS['10'].text} {ROWS['12'].text}", ROWS["11"].text]
    assert [side.text for side in model.transcribe_channels(data)] == sides
    assert transcribe("-", "--channel", "each", piped=data)[1].splitlines() == lines
    assert transcribe("call.wav", "--channel", "1")[1] == sides[1] + "\n"
    records = map(json.loads, transcribe("call.wav", "--channel", "each", "--json")[1].splitlines())
    assert [(record["channel"], record["text"]) for record in records] == list(enumerate(sides))
    with av.open(io.BytesIO(transcribe("call.wav", "--channel", "each", "--srt")[1].encode())) as parsed:
        assert [" ".join(bytes(cue).decode().split()) for cue in parsed.demux() if cue.size] == lines


def test_a_piped_file_is_decoded_on_its_own_clock_and_track(transcribe, tmp_path):
    data = video(tmp_path / "a.mp4", 12, [{5: SAMPLE}, {0: ROWS["10"].samples()}], default=1).read_bytes()
    assert transcribe("-", piped=data) == (0, ROWS["10"].text + "\n", "")
    record = json.loads(transcribe("-", "--track", "0", "--json", piped=data)[1])
    assert (record["text"], record["words"][0]["start"]) == (TEXT, pytest.approx(5.7, abs=0.4))
    status, text, error = transcribe("-", piped=SAMPLE.tobytes())
    assert (status, text.strip()) == (1, "")
    assert "neither an audio file" in error


def test_a_folder_is_heard_whole_whatever_its_names_and_nothing_is_overwritten(transcribe, tmp_path):
    (tmp_path / "in/deeper").mkdir(parents=True)
    flac, odd = ROWS["sample"].path.read_bytes(), os.fsdecode(b"caf\xe9 {0}")
    for name, data in {
        "a.flac": flac,
        "a.wav": b"",
        "._a.flac": b"x",
        "a.doc": b"x",
        f"deeper/{odd}.flac": flac,
    }.items():
        (tmp_path / "in" / name).write_bytes(data)
    status, text, error = transcribe("in")
    assert (status, text) == (1, f"in/a.flac\t{TEXT}\nin/a.wav\t\nin/deeper/{odd}.flac\t{TEXT}\n")
    assert "1 .doc" in error
    assert "in/a.wav is empty" in error
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.flac.json.part").write_text("{}")
    transcribe("in", "--json", "--output", "out")
    written = {str(path.relative_to(tmp_path / "out")): path for path in (tmp_path / "out").rglob("*.*")}
    assert {name: json.loads(path.read_bytes()).get("file") for name, path in written.items()} == {
        "a.flac.json.part": None,
        "a.flac.json": "in/a.flac",
        f"deeper/{odd}.json": f"in/deeper/{odd}.flac",
    }


def test_an_output_replaces_only_this_programs_own_file(tmp_path):
    path, is_ours = tmp_path / ("x" * 255), lambda path: path.read_text().startswith("ours")
    check_output(path, is_ours)
    path.write_text("saved while the work was done")
    with pytest.raises(UserError, match="did not write it"):
        write_output(path, "ours", is_ours)
    assert path.read_text() == "saved while the work was done"
    path.write_text("ours, old")
    write_output(path, "ours, new", is_ours)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["ours, new"]
    with pytest.raises(UserError, match="is not a folder"):
        check_output(path / "below")
