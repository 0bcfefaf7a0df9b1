# ruff: noqa: RUF001
"""Subtitles are fit to read in every script."""

import io
import random
import unicodedata
from itertools import pairwise

import av
import pytest

from nemo2onnx.runtime.cues import cues, width
from nemo2onnx.runtime.subtitles import subtitles
from nemo2onnx.runtime.transcript import Token, Transcript

# Each script's words, what parts them, and its punctuation.
SCRIPTS = {
    "English": ("a the we observed well-known Mr. portrait I extraordinarily", " ", ".,?"),
    "French": ("ça va l'été peut-être où", " ", [" ?", " !", ","]),
    "Arabic": ("ذَهَبَ الطالب إلى المدرسة", " ", "؟،."),
    "Hindi": ("किताब विद्यालय है और स्त्री", " ", "।,"),
    "Korean": ("안녕하세요 오늘은 날씨가 좋습니다", " ", ".?"),
    "Chinese": ("今天 天气 很 我们 图书馆 𠮷", "", "。，？"),
    "Japanese": ("今日 は コーヒー を 「雨」 ちょっと です iPhone", "", "。、"),
    "Thai": ("วันนี้ อากาศ ดี มาก เรียน น้ำ โรงแรม", "", " "),
    "Khmer": ("ខ្ញុំ ស្រឡាញ់ ភាសា", "", "។"),
    "Burmese": ("မြန်မာ စာ ကျောင်း", "", "။"),
    "no breaks": ("x yz é", "", "'"),
}


def said(text, seconds_a_word=0.35):
    """A word of `|` is a pause of 0.7 s."""
    tokens, time = [], 0.0
    for word in text.split():
        tokens += [] if word == "|" else [Token(f"▁{word}", 0, round(time, 2))]
        time += 0.7 if word == "|" else seconds_a_word
    return Transcript(tuple(tokens))


def lines(transcript):
    return [cue.lines for cue in cues(transcript)]


@pytest.mark.parametrize("punctuated", [True, False])
@pytest.mark.parametrize("script", SCRIPTS)
def test_random_speech_keeps_to_every_limit_and_loses_nothing(script, punctuated):
    (vocabulary, space, marks), rng = SCRIPTS[script], random.Random(script)
    for pace in (0.03, 0.08, 0.25):
        tokens, time = [], 0
        for word in rng.choices(vocabulary.split(), k=150):
            for char in space + word:
                tokens.append(Token(char.replace(" ", "▁"), 0, round(time := time + rng.uniform(0.5, 1.5) * pace, 2)))
            time += rng.choice([0] * 25 + [0.5, 1, 2, 20])
            if punctuated and rng.random() < 0.15:
                tokens.append(Token(rng.choice(marks).replace(" ", "▁"), 0, time))
        found = cues(transcript := Transcript(tuple(tokens)))
        shown = [line for cue in found for line in cue.lines]
        assert "".join(shown).replace(" ", "") == transcript.text.replace(" ", "")
        assert not space or " ".join(shown).replace("- ", "-") == transcript.text
        assert all(0 < width(line) <= 42 for line in shown)
        assert all(len(cue.lines) <= 2 and 0.999 < cue.end - cue.start < 6.001 for cue in found)
        assert all(first.end <= second.start for first, second in pairwise(found))
        if script != "no breaks":
            assert not [line for line in shown if unicodedata.category(line[0]) in ("Mn", "Mc", "Po", "Pe", "Lm")]
        letters = (letter for letter in transcript.letters if letter.text != " ")
        for cue in found:  # each letter is on the screen when it is spoken
            own = [next(letters) for char in "".join(cue.lines) if char != " "]
            assert all(cue.start <= letter.start <= cue.end for letter in own if letter.text.isalpha())


def test_cues_end_with_sentences_and_lines_with_clauses():
    text = "Yes. No. We met Mr. Smith. When the rain had stopped, we all went out to the garden. It was cold."
    assert lines(said(text)) == [
        ("Yes. No. We met Mr. Smith.",),
        ("When the rain had stopped,", "we all went out to the garden."),
        ("It was cold.",),
    ]


def test_without_punctuation_cues_end_at_pauses():
    parts = ["when the rain had stopped we went out", "nobody there had seen anything like it before that day"]
    assert [" ".join(cue) for cue in lines(said(" | ".join(parts)))] == parts


def test_thai_is_broken_between_its_words():
    text = "โรงแรมอากาศเรียน" * 9
    found = lines(Transcript(tuple(Token(char, 0, index / 12) for index, char in enumerate(text))))
    assert len(found) > 1
    assert all(line.endswith(("โรงแรม", "อากาศ", "เรียน")) for cue in found for line in cue)


def test_a_pause_parts_what_a_dictionary_would_join_and_stray_spaces_go():
    pieces = {"▁世": 0, "界": 3, "▁で": 3.2, "▁す": 3.4, "▁。": 3.6}
    assert lines(Transcript(tuple(Token(piece, 0, time) for piece, time in pieces.items()))) == [("世",), ("界です。",)]


def test_a_word_or_a_row_of_dots_that_is_longer_than_a_line_is_cut():
    for text in ("¿" + "a" * 60 + "?", "a" + "." * 60):
        ((first, second),) = lines(said(text))
        assert (first + second, max(len(first), len(second)) <= 42) == (text, True)


def test_a_late_full_stop_does_not_hold_its_cue_on_the_screen():
    pieces = {"▁It": 0.4, "▁works": 0.8, ".": 3660, "▁Next": 3661.04}
    transcript = Transcript(tuple(Token(piece, 0, time) for piece, time in pieces.items()))
    assert subtitles(transcript, vtt=False) == (
        "1\n00:00:00,400 --> 00:00:01,480\nIt works.\n\n2\n01:01:01,040 --> 01:01:02,040\nNext\n\n"
    )


def test_nothing_spoken_gives_no_cue_and_a_flood_at_one_instant_gives_cues_in_turn():
    assert [subtitles(said(text), vtt=True) for text in ("", ". ,")] == ["WEBVTT\n\n"] * 2
    assert [(cue.start, cue.end) for cue in cues(said("word " * 40, 0))] == [(0, 1), (1, 2), (2, 3)]


@pytest.mark.parametrize("vtt", [True, False])
@pytest.mark.parametrize("text", ["<i>a</i> & b &amp; c", "a < b > c", "00:00:01,000 --> 00:00:02,000", "42"])
def test_a_player_shows_the_text_as_text(text, vtt):
    transcript = Transcript(tuple(Token(char.replace(" ", "▁"), 0, 0) for char in text))
    with av.open(io.BytesIO(subtitles(transcript, vtt).encode()), format="webvtt" if vtt else "srt") as file:
        shown = [cue.dialogue.decode() for packet in file.demux() if packet.size for cue in packet.decode()]
    assert [cue.replace("\u2060", "") for cue in shown] == [text]


def test_srt_passes_on_no_style_override():
    assert subtitles(said(r"{\an8}a\Nb"), vtt=False).splitlines()[2] == "{\u2060\\\u2060an8}a\\\u2060Nb"
