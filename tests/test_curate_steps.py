"""Each step of curation alone."""

import itertools
import tracemalloc

import numpy as np
import pytest
import soundfile
from curating import CLIPS, numbered, record

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.audio import read_audio, stream_audio
from nemo2onnx.tools.curate import wer
from nemo2onnx.tools.curate.hallucination import hallucinations
from nemo2onnx.tools.curate.label import Prediction, label
from nemo2onnx.tools.curate.opus import write_opus
from nemo2onnx.tools.curate.recipe import Segments, load_settings
from nemo2onnx.tools.curate.segments import Segmenter
from nemo2onnx.tools.curate.text import clean, merge_abbreviations
from nemo2onnx.tools.curate.voice import BLOCK, FRAME, VoiceDetector

SETTINGS = load_settings(None)


def blocks_of(probabilities, frames, length=None):
    """Each sample holds its own position."""
    samples = np.arange(length or len(probabilities) * FRAME, dtype=np.float32)
    for first in range(0, len(probabilities), frames):
        yield samples[first * FRAME : (first + frames) * FRAME], np.float32(probabilities[first : first + frames])


def spans(segments):
    return [(segment.start_ms * 16, segment.start_ms * 16 + len(segment.samples)) for segment in segments]


def test_probabilities_and_segments_are_those_of_sileros_own_code(tmp_path):
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # that import changes it
    record(tmp_path / "talk.wav", *numbered(2, 5), "de-03")
    samples, theirs = read_audio(tmp_path / "talk.wav"), silero_vad.load_silero_vad(sequence=True)
    blocks = list(VoiceDetector().blocks(stream_audio(tmp_path / "talk.wav")))
    assert len(blocks) > 2
    np.testing.assert_allclose(np.concatenate([p for _, p in blocks]), theirs.audio_forward(samples), atol=1e-5)
    expected = silero_vad.get_speech_timestamps_sequence(
        samples, theirs, min_silence_duration_ms=1000, speech_pad_ms=100
    )
    assert spans(Segmenter(SETTINGS.segments).segments(blocks)) == [(one["start"], one["end"]) for one in expected]


@pytest.mark.parametrize("seed", range(40))
def test_segments_keep_their_limits_lose_no_speech_and_ignore_block_sizes(seed):
    rng = np.random.default_rng(seed)
    shortest, padding = int(rng.integers(100, 900)), int(rng.integers(0, 300))
    settings = Segments(
        threshold=0.5,
        min_silence_ms=padding + int(rng.integers(1, 3000)),
        padding_ms=padding,
        min_seconds=shortest / 1000,
        max_seconds=(4 * (shortest + padding) + int(rng.integers(1, 4000))) / 1000,
    )
    runs = [(rng.choice([0.0, 0.4, 0.9, 1.0]), int(rng.choice([2, 12, 40, 300]) * rng.random()) + 1) for _ in range(30)]
    probabilities = np.concatenate([np.full(count, value) for value, count in runs])
    length = len(probabilities) * FRAME - int(rng.integers(0, FRAME))
    found = list(Segmenter(settings).segments(blocks_of(probabilities, 256, length)))
    assert spans(found) == spans(Segmenter(settings).segments(blocks_of(probabilities, 3, length)))
    covered = np.zeros(length, int)
    for segment, (start, end) in zip(found, spans(found), strict=True):
        assert settings.min_seconds <= (end - start) / 16000 <= settings.max_seconds
        assert np.array_equal(segment.samples, np.arange(start, end))
        covered[start:end] += 1
    assert covered.max() == 1
    for (value, count), end in zip(runs, np.cumsum([count for _, count in runs]), strict=True):
        if value > 0.5 and (count - 1) * 32 > shortest + 1:
            assert covered[(end - count) * FRAME : min(end * FRAME, length // 16 * 16)].all()


def test_long_speech_is_cut_in_its_longest_pause():
    probabilities = np.ones(1900)
    probabilities[[*range(700, 703), *range(900, 912), *range(1200, 1204)]] = 0
    (_, cut), (resumed, _) = spans(Segmenter(SETTINGS.segments).segments(blocks_of(probabilities, 256)))
    assert 902 * FRAME <= cut == resumed <= 910 * FRAME


@pytest.mark.parametrize("probability", [0.0, 0.4, 1.0])
def test_an_hour_without_a_change_holds_one_segment_at_most(probability):
    silence, speech = np.zeros(BLOCK, np.float32), np.ones(BLOCK // FRAME, np.float32)
    blocks = itertools.chain([(silence, speech)], itertools.repeat((silence, speech * probability), 440))
    tracemalloc.start()
    count = sum(1 for _ in Segmenter(SETTINGS.segments).segments(blocks))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1 if probability == 0 else count > 90
    assert peak < 12e6


@pytest.mark.parametrize("milliseconds", [500, 501, 1013, 2020])
def test_opus_keeps_the_length_and_the_waveform_and_is_reproducible(tmp_path, milliseconds):
    samples = read_audio(CLIPS["00"].path)[4000:][: 16 * milliseconds]
    for name in "ab":
        write_opus(tmp_path / f"{name}.opus", samples, SETTINGS.opus)
    assert (tmp_path / "a.opus").read_bytes() == (tmp_path / "b.opus").read_bytes()
    info = soundfile.info(tmp_path / "a.opus")
    assert (info.subtype, info.samplerate, info.channels, info.frames) == ("OPUS", 16000, 1, len(samples))
    assert np.corrcoef(read_audio(tmp_path / "a.opus"), samples)[0, 1] > 0.97


@pytest.mark.parametrize(
    "text, language, seconds, broken",
    [
        ("It was a bright, cold day.", "en", 2, []),
        ("abcde fghij klmno pqrst", "en", 0.5, []),
        ("abcde fghij klmno pqrstu", "en", 0.5, ["character_rate"]),
        ("Go, go now. Go now!", "en", 3, ["repetition"]),
        ("go go now go", "en", 3, []),
        (f"{'x' * 24}, {'y' * 9}", "en", 3, []),
        (f"{'x' * 25} {'y' * 9}", "en", 3, ["long_word"]),
        (f"{'x' * 34} ja", "de-AT", 3, []),
        (f"{'x' * 35} ja", "nb_NO", 3, ["long_word"]),
        ("so terrible", "en", 3, ["relative_long_word"]),
        ("so awesome", "en", 3, []),
        ("Thanks for watching, everyone!", "en", 3, ["stock_phrase"]),
        ("subtitles bypass the dubbing", "en", 3, []),
        ("今日は晴れです" * 5, "", 9, []),
        ("ご視聴ありがとうございました。", "ja", 3, ["stock_phrase"]),
        ("안녕 안녕 안녕", "ko", 3, ["repetition"]),
    ],
)
def test_hallucination_rules_at_their_limits(text, language, seconds, broken):
    assert hallucinations(text, seconds, language, SETTINGS.hallucination) == broken


LOOP = "no no no no no"


@pytest.mark.parametrize(
    "primary, fallback, declared, detected, seconds, expected",
    [
        ("red apple", "bad apple", "en", "en-US", 2, ("", "primary", "red apple", 50)),
        (LOOP, "red apple", "", "", 2, ("", "fallback", "red apple", 100)),
        ("", "red apple", "", "", 2, ("", "fallback", "red apple", 100)),
        (LOOP, "no no no no go", "", "", 2, ("", "primary", LOOP, 20)),
        (LOOP, "no no no go go", "", "", 2, ("hallucination", "primary", "", 40)),
        ("", LOOP, "", "", 2, ("hallucination", "fallback", "", 100)),
        ("[music]", "\u266a", "", "", 2, ("empty_prediction", "primary", "", 0)),
        ("good talk", "guten tag", "DE_at", "de-DE", 2, ("", "fallback", "guten tag", 100)),
        (LOOP, LOOP, "es", "es-ES", 2, ("hallucination", "fallback", "", 0)),
        ("good talk", "guten tag", "en", "de-DE", 1, ("language_mismatch", "fallback", "", 100)),
        ("good talk", "good talk", "en", "de-DE", 0.9, ("", "primary", "good talk", 0)),
        ("um um um um um", "hmm hmm hmm hmm", "en", "", 2, ("hallucination", "primary", "", 0)),
        ("Yeah.", "\u042f.", "", "de-DE", 0.6, ("uncertain_language", "primary", "", 100)),
        ("Yeah.", "Yes.", "", "en-US", 0.6, ("disagreement", "primary", "", 100)),
        ("good talk", "good talk", "cy", "", 2, ("unsupported_language", "primary", "", 0)),
        ("the \u201cB B C\u201d .", "the BBC", "en", "", 2, ("", "primary", "the BBC.", 0)),
    ],
)
def test_the_best_prediction_and_the_reason(primary, fallback, declared, detected, seconds, expected):
    predictions = [
        Prediction("english", frozenset({"en"}), primary),
        Prediction("prompted", frozenset({"en", "de", "es"}), fallback, detected),
    ]
    row = label(predictions, seconds, declared, SETTINGS)
    assert (row["_skipme"], row["best_prediction_source"], row["text"], row["wer_pct"]) == expected
    assert (row["primary_model_prediction"], row["fallback_model_prediction"]) == (primary, fallback)


@pytest.mark.parametrize("seconds, expected", [(0.6, (None, "english")), (1, ("ru-RU", "prompted"))])
def test_a_tag_gives_the_language_only_from_a_second_on(seconds, expected):
    english, prompted = frozenset({"en"}), frozenset({"en", "ru"})
    predictions = [Prediction("english", english, "Okay."), Prediction("prompted", prompted, "Okay.", "ru-RU")]
    row = label(predictions, seconds, "", SETTINGS)
    assert (row.get("lang"), row["labelled_by"], row["text"], row["detected_lang"]) == (*expected, "Okay.", "ru-RU")


def test_a_given_transcript_is_scored_up_to_a_limit(monkeypatch):
    monkeypatch.setattr(wer, "MOST_WORDS", 4)
    assert wer.given_wer_pct("a red apple fell", ["a bad", "apple fell"], "en") == 25
    assert wer.given_wer_pct("a red apple fell down", ["a bad", "apple fell"], "en") is None


def test_a_bundle_cannot_vouch_for_itself_and_disagreement_rejects_only_on_request():
    looping = Prediction("one", frozenset({"en"}), LOOP)
    assert label([looping, looping], 2, "en", SETTINGS)["_skipme"] == "hallucination"
    predictions = [Prediction(text, frozenset({"en"}), text) for text in ("red apple", "bad apple")]
    strict = [load_settings(None, [f"choice.max_wer_pct={limit}"]) for limit in (50, 49)]
    assert [label(predictions, 2, "en", settings)["_skipme"] for settings in strict] == ["", "disagreement"]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("  It\u2019s (laughs) fine ,, really ?? \u266a", "It's fine, really?"),
        ("about .5 of it", "about .5 of it"),
        ("cafe\u0301 किताब। всё 晴れ。", "café किताब। всё 晴れ。"),
        ("a U S A trip to the U K's coast", "a USA trip to the UK's coast"),
        ("two G P Us, three C Ds and A I", "two GPUs, three CDs and AI"),
        ("at the B B C I'm told I I was late", "at the BBC I'm told I I was late"),
        ("option A I guess, vitamin C I think", "option A I guess, vitamin C I think"),
        ("the B B C I think, or plan B I, uh, I I hope", "the BBC I think, or plan B I, uh, I I hope"),
        ("the F B I and I B M agree", "the FBI and IBM agree"),
        ("A U S citizen. A B C said so.", "A U S citizen. ABC said so."),
        ("Plan B Is fine", "Plan B Is fine"),
        ("il y a un T G V", "il y a un TGV"),
        ("AM I A FOOL", "AM I A FOOL"),
        ("\u0421 \u0428 \u0410", "\u0421\u0428\u0410"),
    ],
)
def test_cleaning_and_abbreviations(text, expected):
    assert merge_abbreviations(clean(text, SETTINGS.text), "", SETTINGS.text) == expected


def test_only_english_has_a_capital_for_a_pronoun():
    assert merge_abbreviations("die K I lernt", "de-DE", SETTINGS.text) == "die KI lernt"


def test_tidying_is_idempotent_and_merging_keeps_every_letter():
    rng = np.random.default_rng(0)
    for _ in range(300):
        text = " ".join(rng.choice(["A", "B", "I", "a", "Ds", "I'm", "word", "é", "Я", ",", "...", "(x)", "5"], 8))
        cleaned = clean(text, SETTINGS.text)
        assert clean(cleaned, SETTINGS.text) == cleaned
        assert merge_abbreviations(cleaned, "en", SETTINGS.text).replace(" ", "") == cleaned.replace(" ", "")


@pytest.mark.parametrize(
    "override, message",
    [
        ("segments.longest=3", "segments.longest: no such setting"),
        ("segments.max_seconds=1", "at least four times"),
        ("opus.kilobits=many", "opus.kilobits: Input should be a valid integer"),
        ("text.substitutions=[['(', '']]", "text.substitutions.0.0: .*regular expression"),
        (r"text.substitutions=[[a, '\2']]", "the replacement has a mistake"),
        ("hallucination.phrases=[", "--set hallucination.phrases=.*expected"),
        ("segments", "KEY=VALUE"),
    ],
)
def test_a_mistaken_setting_is_named_in_one_line(override, message):
    with pytest.raises(UserError, match=message) as caught:
        load_settings(None, [override])
    assert "\n" not in str(caught.value)


def test_a_workspace_may_change_or_lack_the_settings_and_no_build_notices(fresh):
    before = fresh.params.read_bytes()
    fresh.edit("conf/curate.yaml", "max_seconds: 40", "max_seconds: 20")
    assert load_settings(fresh.conf).segments.max_seconds == 20
    assert load_settings(fresh.conf, ["segments.max_seconds=30"]).segments.max_seconds == 30
    fresh.configure()
    assert fresh.params.read_bytes() == before
    (fresh.conf / "curate.yaml").unlink()
    assert load_settings(fresh.conf) == SETTINGS
