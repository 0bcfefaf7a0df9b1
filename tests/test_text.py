"""From pieces to text and timed words."""

import pytest

from nemo2onnx.runtime.transcript import Token, Transcript, starts_word


def heard(*pieces):
    return Transcript(tuple(Token(piece, 0, time) for time, piece in enumerate(pieces)))


def timed(transcript):
    return [(word.text, word.start, word.end) for word in transcript.words]


CONTROLS = "<pad> <s> </s> <|nospeech|> <|en|> <|0|> <|emo:sad|> <|unklang|> <|predict_lang|> <de-DE> [SEP] [noise]"


@pytest.mark.parametrize("piece", CONTROLS.split())
def test_a_control_piece_is_no_text_and_takes_no_time(piece):
    transcript = heard(piece, "▁a", piece, "b", piece, f"▁{piece}", "c", piece)
    assert transcript.text == "ab c"
    assert timed(transcript) == [("ab", 1, 3.08), ("c", 6, 6.08)]
    assert heard(piece).words == []


def test_brackets_that_a_model_writes_as_text_stay():
    assert heard("▁a", "▁<", "▁b", ">", "▁<>", "▁[...]", "▁<3", "▁<", "i", ">").text == "a < b> <> [...] <3 <i>"


@pytest.mark.parametrize("piece", ["<unk>", "[UNK]", "<|unk|>"])
def test_an_unknown_letter_leaves_a_mark_in_its_word(piece):
    assert timed(heard("▁do", piece, "hin", "▁", piece)) == [("do⁇hin", 0, 2.08), ("⁇", 4, 4.08)]


def test_bytes_that_spell_no_character_leave_a_mark_too():
    assert heard("▁a", "<0xC3>", "<0xA9>", "<0xC3>", "b", "<0x0A>", "c").text == "aé\ufffdb c"


def test_punctuation_takes_no_time():
    transcript = heard("▁¿", "Sí", "?", "▁-", "▁No", ".", ".", "▁5", "%")
    assert timed(transcript) == [("¿Sí?", 1, 1.08), ("-", 1.08, 1.08), ("No..", 4, 4.08), ("5%", 7, 8.08)]
    assert [starts_word(piece) for piece in ("▁No", "▁¿", "雨", "▁。", "▁.", "▁\u0e48")] == [True] * 3 + [False] * 3


def test_scripts_without_spaces_are_timed_by_the_word():
    assert timed(heard(*"อากาศดี")) == [("อากาศ", 0, 4.08), ("ดี", 5, 6.08)]
    assert timed(heard(*"你好世界。")) == [("你好", 0, 1.08), ("世界。", 2, 3.08)]
