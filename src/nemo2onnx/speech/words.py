"""Comparing transcripts word by word."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from kaldialign import edit_distance

from nemo2onnx.languages import AUTO

# Thai, Lao, Burmese, Khmer, kana and Han.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
# Korean has spaces, but is scored by the character too.
_BY_CHARACTER = re.compile(f"({UNSPACED.pattern}|[\uac00-\ud7af])")


@cache
def _english() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    normalizer: Callable[[str], str] = EnglishTextNormalizer()
    return normalizer


def scoring_language(expected: str, language: str) -> str:
    """Where none is given, a transcript in plain ASCII letters is taken for English."""
    if language != AUTO:
        return language
    return "en" if all(char.isascii() for char in expected if char.isalpha()) else "other"


def words(text: str, language: str = AUTO) -> list[str]:
    """No case and no punctuation. English also gets Whisper's one spelling for numbers, titles and contractions."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if re.match(r"(?i)en\b|en_", scoring_language(text, language)):
        return _english()(text.replace("\u2019", "'")).split()
    return plain_words(text)


def plain_words(text: str) -> list[str]:
    """Whisper's general normaliser would also drop combining marks, and with them the vowels of Indic scripts."""
    return _BY_CHARACTER.sub(r" \1 ", without_punctuation(text.casefold())).split()


def without_punctuation(text: str, replacement: str = " ") -> str:
    return "".join(replacement if unicodedata.category(char)[0] in "PS" else char for char in text)


def scored_words(expected: str, actual: str, language: str = AUTO) -> tuple[list[str], list[str]]:
    language = scoring_language(expected, language)
    return words(expected, language), words(actual, language)


def edits(wanted: list[str], found: list[str]) -> int:
    return int(edit_distance(wanted, found)["total"]) if wanted else len(found)


def word_errors(expected: str, actual: str, language: str = AUTO) -> int:
    return edits(*scored_words(expected, actual, language))
