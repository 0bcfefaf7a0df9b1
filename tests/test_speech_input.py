import io
import json
import random
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from nemo2onnx.core.errors import UserError
from nemo2onnx.export.speech_sets.librispeech import sample_rows
from nemo2onnx.pipeline.one_model import manifest_for_stages
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import Row, read_manifest

EVERY_PCM_VALUE = np.arange(-32768, 32768, dtype=np.int16)  # 4.096 s


def test_manifest_as_people_save_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    lines = [
        '\ufeff{"audio_filepath": "clips/é.wav", "text": "café\u2028crème", "duration": 2, "lang": "fr"}',
        "  ",
        '{"audio_filepath": "/data/b.flac", "text": "", "offset": 1.5, "duration": null}',
        '{"audio_filepath": "~/c.wav", "text": "c", "duration": 0}',
        '{"audio_filepath": "~take2.wav", "text": "d"}',
        '{"audio_filepath": "e.wav", "text": "e", "offset": "", "duration": "7.35", "model_labelled": "FALSE"}',
        '{"audio_filepath": "f.wav", "text": "f", "offset": " 1E-2", "duration": "7", "model_labelled": "TRUE"}',
    ]
    (tmp_path / "m.jsonl").write_bytes("\r\n".join(lines).encode())
    assert read_manifest(tmp_path / "m.jsonl") == [
        Row(tmp_path / "clips/é.wav", "café\u2028crème", 0.0, 2.0, 1, "fr"),
        Row(tmp_path / "/data/b.flac", "", 1.5, None, 3),
        Row(tmp_path / "home/c.wav", "c", 0.0, None, 4),
        Row(tmp_path / "~take2.wav", "d", 0.0, None, 5),
        Row(tmp_path / "e.wav", "e", 0.0, 7.35, 6),
        Row(tmp_path / "f.wav", "f", 0.01, 7.0, 7, model_labelled=True),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.wav,hello", "not JSON"),
        ("[1]", "not a JSON object"),
        ('{"text": "a"}', 'no "audio_filepath"'),
        ('{"audio_filepath": "", "text": "a"}', '"audio_filepath" is empty'),
        ('{"audio_filepath": "a.wav"}', 'no "text"'),
        ('{"audio_filepath": "a.wav", "text": null}', '"text" must be a string, not null'),
        ('{"audio_filepath": "a.wav", "text": "a", "offset": -1}', '"offset" must be .* not -1'),
        ('{"audio_filepath": "a.wav", "text": "a", "duration": "1,5"}', '"duration" must be .* not "1,5"'),
        ('{"audio_filepath": "a.wav", "text": "a", "duration": NaN}', '"duration" must be .* not NaN'),
    ],
)
def test_bad_row_is_located(tmp_path, row, cause):
    (tmp_path / "m.jsonl").write_text('{"audio_filepath": "a.wav", "text": "a"}\n\n' + row)
    with pytest.raises(UserError, match=f"m.jsonl, line 3: {cause}"):
        read_manifest(tmp_path / "m.jsonl")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"\n", "is empty"), ("{}".encode("utf-16"), "not UTF-8"), (b"caf\xe9", "not UTF-8")],
)
def test_unusable_manifest(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "m.jsonl").write_bytes(content)
    with pytest.raises(UserError, match=f"m.jsonl.*{cause}"):
        read_manifest(tmp_path / "m.jsonl")


def test_rows_are_read_as_nemo_reads_them(tmp_path, monkeypatch):
    from nemo.collections.common.parts.preprocessing.manifest import item_iter

    monkeypatch.chdir(tmp_path)
    Path("data/wavs").mkdir(parents=True)
    for name in ("data/wavs/a.wav", "data/b.wav", "b.wav", "data/said.txt"):
        Path(name).write_text("from a file\n")
    rows = [
        {"audio_filepath": "wavs/a.wav", "text": "beside the manifest"},
        {"audio_filepath": "data/wavs/a.wav", "normalized_text": "from the current folder"},
        {"audio_filepath": "b.wav", "text": "in both places", "text_filepath": "data/said.txt"},
        {"audio_filepath": "b.wav", "audio_filename": "wavs/a.wav", "text_filepath": "data/said.txt"},
    ]
    Path("data/m.json").write_text("".join(json.dumps(row | {"duration": 1}) + "\n" for row in rows))
    expected = [(Path(item["audio_file"]).absolute(), item["text"]) for item in item_iter("data/m.json")]
    assert [(row.path, row.text) for row in read_manifest(Path("data/m.json"))] == expected

    rows, workspace = read_manifest(Path("data/m.json")), Workspace(tmp_path / "data/wavs")
    given = manifest_for_stages(Path("data/m.json"), rows, workspace)
    monkeypatch.chdir(workspace.root)
    assert read_manifest(given) == rows


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"target_lang": "de-DE"}, {"language": "de-DE"}),
        ({"text": "Ja. <de-DE> So. <de-DE>", "target_lang": "auto"}, {"language": "de-DE", "text": "Ja. So."}),
        ({"text": "a <unk>", "source_lang": "fr", "target_lang": "en"}, {"language": "fr", "text": "a <unk>"}),
        ({"channel_selector": 1, "track_selector": "2"}, {"channel": 1, "track": 2}),
        ({"channel_selector": "average", "channel": 1}, {"channel": None}),
        ({"channel": "1"}, {"channel": 1}),
        ({"channel": "Radio 4"}, {"channel": None}),
    ],
)
def test_a_row_gives_its_language_channel_and_track(tmp_path, fields, expected):
    (tmp_path / "m.jsonl").write_text(json.dumps({"audio_filepath": "a.wav", "text": "a"} | fields))
    (row,) = read_manifest(tmp_path / "m.jsonl")
    assert {key: getattr(row, key) for key in expected} == expected


def test_odd_rows_can_be_passed_over_unless_all_are_odd(tmp_path):
    odd = ["{", '{"audio_filepath": "a", "text": "\\udce9"}', '{"audio_filepath": "a", "text": "", "offset": 1e308}']
    (tmp_path / "m.jsonl").write_text("\n".join([odd[0], '{"audio_filepath": "a", "text": "a"}', *odd[1:]]))
    errors = []
    assert [row.line for row in read_manifest(tmp_path / "m.jsonl", errors.append)] == [2]
    assert [str(error).split(", line ")[1][0] for error in errors] == ["1", "3", "4"]
    (tmp_path / "m.jsonl").write_text("\n".join(odd))
    with pytest.raises(UserError, match="line 1: not JSON"):
        read_manifest(tmp_path / "m.jsonl", errors.append)
    assert len(errors) == 3


def encode(samples, rate=SAMPLE_RATE, container="WAV", subtype="PCM_16"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, rate, format=container, subtype=subtype)
    return buffer.getvalue()


@pytest.fixture
def ramp(tmp_path):
    (tmp_path / "ramp.wav").write_bytes(encode(EVERY_PCM_VALUE))
    return tmp_path / "ramp.wav"


def test_16_bit_audio_round_trips_to_the_byte(ramp, tmp_path):
    write_wav(tmp_path / "copy.wav", read_audio(ramp))
    assert (tmp_path / "copy.wav").read_bytes() == ramp.read_bytes()


def test_loud_samples_clip(tmp_path):
    write_wav(tmp_path / "loud.wav", [2.0, 1.0, 0.5, -3.0])
    assert soundfile.read(tmp_path / "loud.wav", dtype="int16")[0].tolist() == [32767, 32767, 16384, -32768]


def test_stereo_is_mixed_and_resampled(tmp_path):
    def tone(rate):
        return np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    (tmp_path / "tone.flac").write_bytes(encode(np.outer(tone(44100), [0.8, 0.2]), 44100, "FLAC"))
    samples = read_audio(tmp_path / "tone.flac")
    assert (samples.dtype, samples.shape) == (np.float32, (SAMPLE_RATE,))
    np.testing.assert_allclose(samples[200:-200], 0.5 * tone(SAMPLE_RATE)[200:-200], atol=1e-3)


@pytest.mark.parametrize(
    ("offset", "duration", "start", "stop"),
    [(1, 0.5, 16000, 24000), (1, None, 16000, None), (0, 4.09, 0, None), (0, 4.1, 0, None), (1, 3.09, 16000, None)],
)
def test_spans_and_rounded_durations(ramp, offset, duration, start, stop):
    np.testing.assert_array_equal(read_audio(ramp, offset, duration) * 32768, EVERY_PCM_VALUE[start:stop])


def test_offset_past_the_end(ramp):
    with pytest.raises(UserError, match=r"ramp\.wav holds no audio at 5 s"):
        read_audio(ramp, 5)


BAD_AUDIO = {
    "missing": (None, "Cannot read .*bad.wav: No such file"),
    "empty": (b"", "bad.wav is empty"),
    "text": (b"not audio at all", "Cannot decode .*bad.wav"),
    "header only": (encode(np.zeros(0)), "bad.wav holds no audio"),
    "nan": (encode(np.array([0, np.nan]), subtype="FLOAT"), "bad.wav holds .*NaN"),
}


@pytest.mark.parametrize(("content", "message"), BAD_AUDIO.values(), ids=BAD_AUDIO)
def test_bad_audio_is_named_with_its_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_audio(tmp_path / "bad.wav")


def make_librispeech(path, seed=0):
    """Nine clips of half a second, from three speakers, in shuffled order."""
    files = {"LibriSpeech/README.TXT": b"About"}
    for speaker, count in {174: 5, 2035: 1, 84: 3}.items():
        stem = f"LibriSpeech/dev-clean-2/{speaker}/7/{speaker}-7"
        lines = [f"{speaker}-7-{index:04} IT'S CLIP {index} OF {speaker}\n" for index in range(count)]
        files[f"{stem}.trans.txt"] = "".join(lines).encode()
        for index in range(count):
            files[f"{stem}-{index:04}.flac"] = encode(np.full(8000, speaker + index, np.int16), container="FLAC")
    with tarfile.open(path, "w:gz") as tar:
        for name in random.Random(seed).sample(list(files), len(files)):
            member = tarfile.TarInfo(name)
            member.size = len(files[name])
            tar.addfile(member, io.BytesIO(files[name]))
    return path


@pytest.mark.parametrize("seed", range(2))
def test_librispeech_sample_takes_speakers_in_turn(tmp_path, seed):
    folder = tmp_path / "clips"
    rows = sample_rows(make_librispeech(tmp_path / "dev.tar.gz", seed), folder, 2.2)
    assert [row.path.stem for row in rows] == ["174-7-0000", "2035-7-0000", "84-7-0000", "174-7-0001", "84-7-0001"]
    assert set(folder.iterdir()) == {row.path for row in rows}
    assert rows[4] == Row(folder / "84-7-0001.flac", "IT'S CLIP 1 OF 84", 0.0, 0.5, 5)
    assert (read_audio(rows[4].path) * 32768).tolist() == [85] * 8000


def test_librispeech_sample_stops_at_what_there_is(tmp_path):
    assert len(sample_rows(make_librispeech(tmp_path / "dev.tar.gz"), tmp_path / "clips", 3600)) == 9


def test_unusable_librispeech_archive(tmp_path):
    archive = tmp_path / "dev.tar.gz"
    archive.write_bytes(b"not an archive")
    with pytest.raises(UserError, match="damaged"):
        sample_rows(archive, tmp_path / "clips", 1)
    tarfile.open(archive, "w:gz").close()
    with pytest.raises(UserError, match="no transcribed LibriSpeech clips"):
        sample_rows(archive, tmp_path / "clips", 1)
