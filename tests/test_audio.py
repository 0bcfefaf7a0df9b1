"""A file is heard as a player would play it, and what is wrong with it is reported."""

import io
import random
import tempfile

import numpy as np
import pytest
import soundfile
from recordings import KINDS, video, write
from scipy.signal import correlate

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.audio import read_audio, stream_audio
from nemo2onnx.speech.faults import AudioFault
from nemo2onnx.speech.nemo_manifest import Row, read_manifest
from nemo2onnx.speech.piped import Pipe
from nemo2onnx.speech.shipped import SHIPPED

pytestmark = pytest.mark.filterwarnings("error::nemo2onnx.speech.faults.AudioFault")
SPEECH = np.concatenate([read_audio(SHIPPED / f"{number:02}.flac") for number in range(8)])[: 12 * 16000]
OTHER = read_audio(SHIPPED / "sample.flac")[:48000]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    return {name: write(folder / name, SPEECH) for name in KINDS}


class Unseekable:
    def __init__(self, data):
        self.read = io.BytesIO(data).read


def hear(source, **choices):
    faults = []
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    return np.concatenate(list(stream_audio(source, report=faults.append, **choices))), faults


def place(part, whole):
    """The second at which `part` starts in `whole`."""
    scores = correlate(whole, part, "valid")
    start = scores.argmax()
    assert np.corrcoef(part, whole[start : start + len(part)])[0, 1] > 0.9
    return start / 16000


@pytest.mark.parametrize("name", KINDS)
def test_a_sound_file_is_heard_whole_from_a_path_or_a_pipe_and_can_be_sought(files, name):
    whole, data = read_audio(files[name]), files[name].read_bytes()
    assert len(whole) / 16000 == pytest.approx(12, abs=0.2)
    for offset in (0.5, 1.2, 4.321, 10):
        assert place(read_audio(files[name], offset, 1.5), whole) == pytest.approx(offset, abs=0.05)
    assert Pipe(Unseekable(data)).is_audio_file
    piped, faults = hear(Unseekable(data))
    assert not faults
    assert place(whole[-32000:-4000], piped) == pytest.approx(len(whole) / 16000 - 2, abs=0.05)


def test_raw_samples_are_never_taken_for_a_file_and_compressed_bytes_never_for_samples(files):
    rng, pcm = np.random.default_rng(0), np.rint(SPEECH * 32767).astype("<i2")
    for start in rng.integers(0, len(pcm) - 5000, 150):
        head = pcm[start : start + 5000] // rng.choice([1, 30, 3000]).astype("<i2")  # near silence is full of 0xFFFF
        pipe = Pipe(Unseekable(head.tobytes()))
        assert not pipe.is_audio_file
        np.testing.assert_array_equal(np.concatenate(list(pipe.raw_samples())) * 32768, head)
    for data in (files["a.flac"].read_bytes()[20000:], SPEECH.tobytes(), rng.bytes(20000)):
        with pytest.raises(UserError, match="neither an audio file"):
            list(Pipe(Unseekable(data)).raw_samples())
    with pytest.raises(UserError, match="is text, not audio"):
        list(Pipe(Unseekable("<html>404: introuvable, désolé</html>\n".encode())).raw_samples())


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_times_follow_the_clock_through_a_late_start_and_a_gap(tmp_path, suffix):
    pieces = {3: OTHER[: 40 * 1024]} | ({} if suffix == "mp4" else {10: SPEECH[:64000]})
    path = video(tmp_path / f"late.{suffix}", 16, [pieces])
    whole = read_audio(path)
    for start, samples in pieces.items():
        assert place(samples[8000:32000], whole) == pytest.approx(start + 0.5, abs=0.1)
        for offset in (start - 1.5, start + 0.2):
            found = place(samples[8000:32000], read_audio(path, offset))
            assert found == pytest.approx(start + 0.5 - offset, abs=0.1)


def test_the_default_track_is_heard_unless_another_is_chosen(tmp_path):
    path = video(tmp_path / "two.mkv", 4, [{0: SPEECH[:48000]}, {0: OTHER}], default=1)
    assert place(OTHER[:40000], read_audio(path)) < 0.1
    assert place(SPEECH[:40000], hear(path, track=0)[0]) < 0.1
    with pytest.raises(UserError, match=r"no audio track 2\. It has 2"):
        hear(path, track=2)


def test_channels_are_averaged_unless_they_cancel_or_one_is_chosen(tmp_path):
    first, kind = SPEECH[:48000], ("pcm_f32le", 16000)
    for second, expected in ((-first, first), (-0.8 * first, 0.9 * first), (OTHER, (first + OTHER) / 2)):
        path = write(tmp_path / "two.wav", [first, second], kind)
        np.testing.assert_allclose(read_audio(path), expected, atol=1e-6)
        np.testing.assert_array_equal(hear(path, channel=1)[0], second)
    with pytest.raises(UserError, match=r"no channel 2\. It has 2"):
        hear(path, channel=2)


@pytest.mark.parametrize("name", ["a.mp3", "a.aac", "a.m4a", "a.flac", "a.opus", "a.ac3"])
def test_damage_costs_its_own_stretch_and_is_reported(files, name):
    data = bytearray(files[name].read_bytes())
    data[len(data) // 2 : len(data) // 2 + 900] = bytes(900)
    samples, faults = hear(bytes(data))
    assert ["damaged packet" in str(fault) for fault in faults] == [True]
    assert place(SPEECH[-48000:-8000], samples) == pytest.approx(9, abs=0.5)  # raw streams have no clock to keep


@pytest.mark.parametrize("name", KINDS)
def test_no_damage_gives_anything_but_sound_or_a_message(files, name):
    rng, clean = random.Random(name), files[name].read_bytes()[:40000]
    for reach in (100, 100, 2000, len(clean)):
        data = bytearray(clean)
        for _ in range(4):
            data[rng.randrange(reach)] = rng.randrange(256)
        try:
            assert np.abs(hear(bytes(data))[0]).max() <= 40
        except UserError as error:
            assert "The audio" in str(error)


@pytest.mark.parametrize("name", ["a.mp3", "a.aac", "a.opus", "a.ts", "a.wav"])
def test_files_joined_end_to_end_are_heard_whole(files, name):
    samples, _ = hear(files[name].read_bytes() * 2)
    assert len(samples) / 16000 == pytest.approx(24, abs=0.4)


def test_an_offset_in_chained_ogg_files_counts_through_all_of_them(files, tmp_path):
    (path := tmp_path / "radio.opus").write_bytes(
        write(tmp_path / "a.opus", OTHER).read_bytes() + files["a.opus"].read_bytes()
    )
    for offset in (2, 6):
        assert place(SPEECH[96000:128000], read_audio(path, offset)) == pytest.approx(9 - offset, abs=0.05)


@pytest.mark.parametrize(
    "name", sorted(KINDS.keys() - {"a.mp2", "a.aac", "a.ac3", "a.ts", "a.mpg", "a.m4a", "a.wma", "a.caf"})
)
def test_a_file_that_is_cut_short_is_heard_up_to_there_and_reported(files, name):
    data = files[name].read_bytes()
    samples, faults = hear(data[: len(data) // 2])
    assert place(SPEECH[8000:64000], samples) == pytest.approx(0.5, abs=0.1)
    assert "is cut short" in str(faults[-1])
    assert faults[-1].is_missing_audio


@pytest.mark.parametrize(("size", "is_reported"), [(0, True), (64000, True), (0xFFFFFFFF, False), (0x7FFFF000, False)])
def test_a_wav_whose_header_was_never_finished_is_heard_whole(size, is_reported):
    soundfile.write(file := io.BytesIO(), SPEECH, 16000, "PCM_16", format="WAV")
    samples, faults = hear(file.getvalue()[:40] + size.to_bytes(4, "little") + file.getvalue()[44:])
    assert len(samples) == len(SPEECH)
    assert [fault.is_missing_audio for fault in faults] == [False] * is_reported


@pytest.mark.parametrize("tag", [b"LIST\0\x10\0\0", b"id3 \0\x10\0\0", b"ID3\3\0\0\0\0"])
def test_tags_after_a_wavs_audio_are_not_sound(files, tag):
    data = files["a.wav"].read_bytes() + tag + b"x" * 4096
    with tempfile.NamedTemporaryFile() as upload:
        upload.write(data)
        upload.seek(0)
        for samples, faults in map(hear, (data, Unseekable(data), upload)):
            assert (len(samples), faults) == (len(SPEECH), [])


def test_tags_that_are_not_utf_8_do_no_harm(files):
    data = files["a.flac"].read_bytes()
    assert b"Lavf" in data
    assert len(hear(data.replace(b"Lavf", b"caf\xe9").replace(b"encoder", b"enc\xf6der"))[0]) == len(SPEECH)


def test_floats_on_the_16_bit_scale_are_refused_but_a_loud_recording_is_not(tmp_path):
    assert read_audio(write(tmp_path / "loud.wav", SPEECH * 8, ("pcm_f32le", 16000))).max() > 1
    with pytest.raises(UserError, match=r"scaled\.wav holds samples that reach .* 16-bit scale"):
        read_audio(write(tmp_path / "scaled.wav", SPEECH * 32768, ("pcm_f32le", 16000)))


@pytest.mark.parametrize(
    ("fields", "seconds", "cause"),
    [
        ('"duration": 12.3', 12, None),
        ('"duration": 11.1', 12, None),
        ('"duration": 100000', 12, None),
        ('"duration": 11.1, "offset": 0', 11.1, None),
        ('"duration": 5', 5, "goes on after the 5.0 s"),
        ('"duration": 20, "offset": 2', 10, "ends at 12.0 s, but its row goes on to 22.0 s"),
    ],
)
def test_a_row_that_disagrees_with_its_file_is_reported(files, tmp_path, fields, seconds, cause):
    (tmp_path / "m.jsonl").write_text(f'{{"audio_filepath": "{files["a.flac"]}", "text": "", {fields}}}')
    (row,), faults = read_manifest(tmp_path / "m.jsonl"), []
    assert len(row.samples(faults.append)) == round(seconds * 16000)
    assert [cause in str(fault) for fault in faults] == [True] * bool(cause)


def test_an_excerpt_is_told_of_its_own_damage_only(files, tmp_path):
    data = files["a.mp3"].read_bytes()
    (path := tmp_path / "a.mp3").write_bytes(data[:48000] + bytes(900) + data[48900:80000])
    assert len(Row(path, "", 1.5, 2, 1).samples()) == 32000
    with pytest.warns(AudioFault, match="damaged packet at 6"):
        Row(path, "", 5, 2, 1).samples()
