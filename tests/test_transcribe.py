import io
import json
import subprocess
import sys
import tarfile
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest
import soxr
from recordings import write
from workspaces import command

from nemo2onnx.api import Model, Token, Transcript, UserError
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.features import log_mel
from nemo2onnx.runtime.subtitles import subtitles
from nemo2onnx.runtime.windows import Cutter
from nemo2onnx.speech.audio import read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows
from nemo2onnx.speech.words import word_errors

ROWS = {row.path.stem: row for row in read_manifest(SHIPPED / "manifest.jsonl")}
SAMPLE = ROWS["sample"]
KINDS = ["unified-offline-int8", "unified-1120ms-int8", "eou-160ms-int8", "eou-1280ms-fp16", "nemotron-80ms-int8"]
FORMATS = Path(__file__).parents[2] / "shared/speech/formats"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def bundle(demo, key):
    return demo.artifact("bundles", key)


def turns(names, pause=1.2):
    audio = np.concatenate([np.pad(read_audio(ROWS[name].path), (0, int(16000 * pause))) for name in names])
    return audio, [ROWS[name].text for name in names]


@pytest.mark.parametrize("key", KINDS)
def test_packets_change_nothing_and_neither_end_loses_a_word(demo, key):
    model, rng = Model(bundle(demo, key)), np.random.default_rng(0)
    loud = np.flatnonzero(np.abs(samples := read_audio(SAMPLE.path)) > 0.01)
    samples = samples[loud[0] : loud[-1]]  # speech from the first sample to the last
    whole = model.transcribe(samples)
    assert whole.text == SAMPLE.text
    assert [word.text for word in whole.words] == SAMPLE.text.split()
    assert whole.words[0].start < 1
    assert -1 < whole.words[-1].end - len(samples) / 16000 < 0.5
    for cuts in (np.sort(rng.integers(0, len(samples), 300)), np.arange(1, 3000), [0, 0, len(samples)]):
        assert Transcript.joined(model.utterances(np.split(samples, cuts))) == whole
    assert model.transcribe(np.rint(samples * 32768).astype(np.int16)) == whole
    assert [model.transcribe(samples[:length]).text for length in (0, 1)] == ["", ""]


@pytest.mark.parametrize("mode", ["cache-aware", "six-port"])
def test_streamed_features_equal_the_whole_files(demo, mode):
    model, geometry = Bundle.open(bundle(demo, "eou-160ms-int8")).model, Geometry.from_context(mode, (70, 1))
    samples, cutter = np.random.default_rng(0).uniform(-0.5, 0.5, 50_001).astype(np.float32), Cutter(model, geometry)
    windows = [window for packet in np.array_split(samples, 37) for window in cutter.push(packet)] + [*cutter.finish()]
    whole = log_mel(np.pad(samples, (0, 16 * geometry.tail_ms)), 128, False)
    for index, window in enumerate(windows):
        expected = whole[:, index * geometry.step_mels :][:, : geometry.window_mels]
        np.testing.assert_array_equal(window.features[:, : window.length], expected)


@pytest.mark.parametrize("key", ["eou-160ms-int8", "eou-1280ms-fp16"])
def test_each_utterance_ends_in_a_timed_event_and_the_next_follows(demo, key):
    audio, texts = turns(["10", "one-word", "11"])
    stream, finished, partials = Model(bundle(demo, key)).stream(), [], set()
    for packet in np.array_split(audio, 200):
        update = stream.accept(packet)
        finished += update.finished
        partials.add(update.partial)
    finished += stream.finish().finished
    assert [utterance.text for utterance in finished] == texts
    assert any(partial and partial != texts[0] and texts[0].startswith(partial) for partial in partials)
    for utterance in finished:
        (event,) = utterance.events
        assert event.kind == "EOU"
        assert 0 < event.time - utterance.words[-1].end < 1
    with pytest.raises(UserError, match="finished"):
        stream.accept(audio)


def test_an_end_of_backchannel_is_an_event_too_and_tags_are_not_text():
    pieces = ["▁uh", "huh", "<EOB>", "▁ja", ".", "<de-DE>"]
    transcript = Transcript(tuple(Token(piece, index, index) for index, piece in enumerate(pieces)))
    assert (transcript.text, transcript.language) == ("uhhuh ja.", "de-DE")
    assert [(event.kind, event.time) for event in transcript.events] == [("EOB", 2)]
    assert [(word.text, word.start, word.end) for word in transcript.words] == [("uhhuh", 0, 1.08), ("ja.", 3, 3.08)]


def test_byte_pieces_are_decoded_and_scripts_without_spaces_are_timed_by_the_word():
    pieces = ["▁caf", "<0xC3>", "<0xA9>", "▁今日", "は", "雨", "。"]
    transcript = Transcript(tuple(Token(piece, 0, index / 2) for index, piece in enumerate(pieces)))
    assert transcript.text == "café 今日は雨。"
    assert [(word.text, word.start) for word in transcript.words] == [
        ("café", 0),
        ("今日", 1.5),
        ("は", 2),
        ("雨。", 2.5),
    ]
    assert "今日は雨。" in subtitles(transcript, vtt=False)


@pytest.mark.parametrize("key", ["unified-offline-int8", "eou-1280ms-fp16"])
def test_a_long_recording_loses_no_word_and_takes_no_more_memory(demo, key):
    model, (audio, texts) = Model(bundle(demo, key)), turns([f"{n:02}" for n in range(20)], pause=0.3)

    def hear(repeats):
        tracemalloc.start()
        packets = (packet for _ in range(repeats) for packet in np.array_split(audio, 50))
        count = sum(len(utterance.words) for utterance in model.utterances(packets))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return count, peak

    assert word_errors(" ".join(texts), model.transcribe(audio).text) == 0
    (_, short), (count, long) = hear(1), hear(4)
    assert count == 4 * len(" ".join(texts).split())
    assert long < 1.3 * short


def test_speech_without_a_pause_loses_no_word_at_a_cut(demo):
    clips = [read_audio(ROWS[f"{n:02}"].path) for n in range(40)]
    loud = [np.flatnonzero(np.abs(clip) > 0.003) for clip in clips]
    audio = np.concatenate([clip[where[0] : where[-1] + 800] for clip, where in zip(clips, loud, strict=True)])
    assert len(audio) > 100 * 16000
    text = " ".join(ROWS[f"{n:02}"].text for n in range(40))
    assert Model(bundle(demo, "unified-offline-int8")).transcribe(audio).text == text


def test_languages_are_taken_as_people_type_them_and_detected_under_auto(demo):
    model, row = (
        Model(bundle(demo, "nemotron-560ms-int8")),
        next(r for r in non_english_rows() if r.language == "de-DE"),
    )
    assert {model.transcribe(row.path, typed).text for typed in ("de", "de_DE", "DE-de")} == {row.text}
    assert model.transcribe(row.path, "ru").text != row.text
    detected = model.transcribe(row.path)
    assert (detected.text, detected.language) == (row.text, "de-DE")
    with pytest.raises(UserError, match=r"no language 'klingon'.* de, "):
        model.stream("klingon")
    with pytest.raises(UserError, match="no language 'de'"):
        Model(bundle(demo, "unified-offline-int8")).stream("de")


def test_the_command_reads_what_people_have_names_what_it_cannot_and_does_the_rest(demo, tmp_path):
    samples = read_audio(SAMPLE.path)
    kinds = {
        "é.m4a": ("aac", 44100),
        "b.webm": ("libopus", 48000),
        "c.mp3": ("libmp3lame", 22050),
        "d.wav": ("pcm_s24le", 48000),
    }
    good = [write(tmp_path / name, [samples, samples], kind) for name, kind in kinds.items()]
    (tmp_path / "empty.wav").touch()
    (tmp_path / "list.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{good[2]}\n#EXT-X-ENDLIST\n")
    bad = ["missing.wav", "empty.wav", "list.m3u8", "x" * 300]
    archive = demo.archive("sherpa-onnx-nemo-parakeet-unified-en-0.6b-int8-non-streaming-standin")
    program = Path(sys.executable).with_name("nemo2onnx")
    done = subprocess.run([program, "transcribe", archive, *bad, *good], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.split("\n") == [""] * len(bad) + [SAMPLE.text] * len(good) + [""]
    errors = [line for line in done.stderr.splitlines() if line.startswith("error")]
    for line, cause in zip(
        errors, ["missing.wav: No such", "empty.wav is empty", "decode list.m3u8", "too long"], strict=True
    ):
        assert cause in line


@pytest.mark.skipif(not FORMATS.exists(), reason="needs the collection of real recordings beside the checkout")
def test_real_recordings_in_every_format_decode_to_their_stated_length():
    for row in map(json.loads, (FORMATS / "manifest.jsonl").read_text().splitlines()):
        assert len(read_audio(FORMATS / row["audio_filepath"])) / 16000 == pytest.approx(row["duration"], abs=0.1), row


def test_raw_samples_on_standard_input_give_a_line_for_each_utterance_as_it_ends(demo):
    audio, texts = turns(["10", "11"])
    pcm = np.rint(soxr.resample(audio, 16000, 48000) * 30000).astype("<i2").tobytes()
    program = Path(sys.executable).with_name("nemo2onnx")
    arguments = [program, "transcribe", bundle(demo, "eou-160ms-int8"), "-", "--rate", "48000", "--json"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(pcm[:-1])
        process.stdin.flush()
        first = json.loads(process.stdout.readline())  # while the pipe is still open
        process.stdin.close()
        (second,) = map(json.loads, process.stdout)
    assert [first["text"], second["text"], first["events"][0]["kind"], process.returncode] == [*texts, "EOU", 0]


def test_subtitles(demo, tmp_path):
    write_wav(tmp_path / "talk.wav", turns(["10", "11"], pause=2)[0])
    arguments = [
        "nemo2onnx",
        "transcribe",
        bundle(demo, "unified-offline-int8"),
        "talk.wav",
        "--srt",
        "--output",
        "out",
    ]
    command(tmp_path, *arguments)
    with av.open(tmp_path / "out/talk.srt") as parsed:
        cues = [bytes(packet).decode().replace("\n", " ") for packet in parsed.demux() if packet.size]
    assert cues == [ROWS["10"].text, ROWS["11"].text]
    assert "exists already" in command(tmp_path, *arguments, check=False).stdout


@pytest.mark.parametrize(
    "member, message",
    [
        ({"name": "../escaped"}, "outside"),
        ({"name": "top/x", "type": tarfile.SYMTYPE}, "not a plain"),
        ({"name": "top/x"}, "no manifest"),
    ],
)
def test_an_archive_that_is_no_bundle_is_refused(tmp_path, member, message):
    info = tarfile.TarInfo(member["name"])
    info.type = member.get("type", tarfile.REGTYPE)
    with tarfile.open(tmp_path / "bad.tar.bz2", "w:bz2") as archive:
        archive.addfile(info, io.BytesIO())
    with pytest.raises(UserError, match=message):
        Model(tmp_path / "bad.tar.bz2")
    assert not list(tmp_path.rglob("escaped"))
