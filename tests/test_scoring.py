# ruff: noqa: RUF001
"""What counts as an error, and whether it is one of a word or of a character."""

import random
import unicodedata

import pytest

from nemo2onnx.speech.words import metric, word_errors, words


@pytest.mark.parametrize("language", ["en", "EN", "eng", "English", "en_US", "en-AU", "auto", ""])
def test_english_scores_alike_however_it_is_named(language):
    assert words("Um, [noise] Mr. Grey’s twenty-one colours.", language) == words("mister gray's 21 colors", "en")


@pytest.mark.parametrize(
    "language, expected, heard, errors",
    [
        ("tr", "IŞIK İstanbul'da", "ışık istanbul'da", 0),
        ("Turkish", "İyi".lower(), "iyi", 0),
        ("tr", "sınır", "sinir", 1),
        ("auto", "IŞIK İyi", "ışık iyi", 0),
        ("de", "IM Straße", "im strasse", 0),
        ("de", "schön", "schon", 1),
        ("ar", "ذَهَبَ الطَّالِبُ إِلَى المـــدرسةِ", "ذهب الطالب إلى المدرسة", 0),
        ("ar", "سأل", "سال", 1),
        ("he", "שָׁלוֹם", "שלום", 0),
        ("hi", "किताब", "कताब", 1),
        ("th", "ไม้", "ไม่", 1),
        ("rus", "Ёлка, всё за\u0301мок", "елка все замок", 0),
        ("auto", "ещё", "еще", 0),
        ("ru", "мой", "мои", 1),
        ("ru", "в моём доме", "в мо⁇м доме", 1),
        ("en", "he said yes", "he said ⁇yes⁇", 0),
        ("uk", "мʼяч", "м'яч", 0),
        ("ro", "Ţară şi", "țară și", 0),
        ("fa", "می\u200cخواهم", "میخواهم", 0),
        ("auto", "\ufeffMr. Ap\u00adple\u200b \u200fpie", "mister apple pie", 0),
        ("ja", "今日は、ＡＢＣです。", "今日 は abd です", 1),
    ],
)
def test_only_what_reads_differently_is_an_error(language, expected, heard, errors):
    assert word_errors(expected, heard, language) == errors


@pytest.mark.parametrize(
    "language, text, name, count",
    [
        ("jpn", "私は iPhone", "CER", 8),
        ("Chinese", "你好，世界", "CER", 4),
        ("yue", "你好", "CER", 2),
        ("ko-KR", "안녕 하세요", "CER", 5),
        ("th", "สวัสดี", "CER", 6),
        ("auto", "今日は雨", "CER", 4),
        ("auto", "Er fuhr gestern nach 東京", "WER", 5),
        ("kok", "देव बरें करूं", "WER", 3),
        ("jav", "sugeng enjing", "WER", 2),
        ("zh-Latn", "ni hao", "WER", 2),
        ("de", "nach 東京", "WER", 2),
    ],
)
def test_the_metric_names_what_is_counted(language, text, name, count):
    assert (metric(language, text), len(words(text, language))) == (name, count)


def test_commas_between_numbers_are_no_errors():
    assert word_errors("ten, eleven, twelve", "TEN ELEVEN TWELVE") == 0


def test_invisible_characters_and_the_form_of_unicode_change_no_score():
    rng = random.Random(0)
    texts = {
        "en": "Don't go, Dr. Brown",
        "tr": "İyi IŞIK",
        "ru": "Всё мой",
        "ar": "سَأَلَ",
        "ko": "안녕 하세요",
        "vi": "Việt",
    }
    for language, text in [*texts.items()] * 20:
        characters = list(unicodedata.normalize(rng.choice(["NFC", "NFD"]), text))
        for _ in range(3):
            characters.insert(rng.randint(0, len(characters)), rng.choice("\u00ad\u200b\u200d\u200e\u2060\ufe0f\ufeff"))
        for named in (language, "auto"):
            assert words("".join(characters), named) == words(text, named)
