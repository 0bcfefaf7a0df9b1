"""Compare transcripts word by word, or character by character."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import Literal

import regex
from kaldialign import edit_distance

from nemo2onnx.core.languages import AUTO, is_language, language_code, script_of

UNSPACED = regex.compile(r"[\p{Thai}\p{Lao}\p{Myanmar}\p{Khmer}\p{Tibetan}\p{Han}\p{Hiragana}\p{Katakana}\u30fc]")
# Korean has spaces, but writers differ on where they go, so it is scored by the character too.
_BY_CHARACTER = regex.compile(rf"({UNSPACED.pattern}|\p{{Hangul}})")
_SCRIPTS_BY_CHARACTER = {"Thai", "Laoo", "Mymr", "Khmr", "Tibt", "Hani", "Hans", "Hant", "Jpan", "Kore", "Hang"}
# A transcript that names no language is scored as one of these, unless it looks English.
_OTHER = "other"
_OTHER_BY_CHARACTER = "other, by character"

# The marks of unknown letters are removed too, so that one spoils its word and does not split it in two.
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\u2047\ufffd]")
# These are Arabic's vowels and stretching stroke, Hebrew's points, and the stress marks of Cyrillic.
_OPTIONAL_MARKS = regex.compile(r"\u0640|(?<=[\p{scx=Arabic}\p{Hebrew}]\p{Mn}*)\p{Mn}|(?<=\p{Cyrillic})[\u0300\u0301]")
_DOTLESS_I = {"I": "\u0131"}
_NO_YO = {"\u0401": "\u0435", "\u0451": "\u0435"}
# A language's writers use these letters for one another, or pair their cases in their own way.
_SAME_LETTERS = {
    "tr": _DOTLESS_I,
    "az": _DOTLESS_I,
    "ru": _NO_YO,
    "ro": {"Ş": "ș", "ş": "ș", "Ţ": "ț", "ţ": "ț"},
    _OTHER: _NO_YO | {"\u0131": "i"},
}
_SAME_IN_ANY_LANGUAGE = {"İ": "i", "\u2019": "'", "\u02bc": "'", "\u0671": "\u0627"}


@cache
def _english() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    # Its own rules read numbers by their commas, so that punctuation alone would make errors.
    normalizer: Callable[[str], str] = EnglishTextNormalizer(compat="whisper")
    return normalizer


def scoring_language(expected: str, language: str) -> str:
    """Return the language to score in. If none is given, the letters decide, and plain ASCII is taken for English."""
    if language in (_OTHER, _OTHER_BY_CHARACTER) or is_language(language):
        return language
    letters = "".join(filter(str.isalpha, _normalized(expected)))
    if letters.isascii():
        return "en"
    # Each such character is about a syllable, and so weighs as two or three letters do.
    return _OTHER_BY_CHARACTER if 4 * len(_BY_CHARACTER.findall(letters)) > len(letters) else _OTHER


def metric(language: str, expected: str = "") -> Literal["WER", "CER"]:
    """Return whether the language is scored by words or by characters. For `auto`, the transcript decides."""
    language = scoring_language(expected, language)
    if language in (_OTHER, _OTHER_BY_CHARACTER):
        return "WER" if language == _OTHER else "CER"
    return "CER" if script_of(language) in _SCRIPTS_BY_CHARACTER else "WER"


def words(text: str, language: str = AUTO) -> list[str]:
    """Split `text` into the units that are scored, without case or punctuation.

    English also gets Whisper's standard spelling of numbers, titles and contractions.
    """
    language = scoring_language(text, language)
    code = language_code(language) if is_language(language) else language
    text = _normalized(text, code)
    if code == "en":
        return _english()(text).split()
    found = without_punctuation(text).split()
    return list("".join(found)) if metric(language) == "CER" else found


def plain_words(text: str) -> list[str]:
    """Split text in any mix of languages into words, or into characters in the scripts that are scored so."""
    found: list[str] = _BY_CHARACTER.sub(r" \1 ", without_punctuation(_normalized(text, _OTHER))).split()
    return found


def without_punctuation(text: str, replacement: str = " ") -> str:
    """Replace punctuation and symbols. Whisper's general normaliser would also drop the vowels of Indic scripts."""
    return "".join(replacement if unicodedata.category(char)[0] in "PS" else char for char in text)


def _normalized(text: str, code: str = "") -> str:
    """Return `text` in lower case, with one spelling for all characters that read the same."""
    text = unicodedata.normalize("NFKC", re.sub("[\x00-\x1f\x7f-\x9f]", " ", _INVISIBLE.sub("", text)))
    text = text.translate(str.maketrans(_SAME_IN_ANY_LANGUAGE | _SAME_LETTERS.get(code, {})))
    # Python's own lower() leaves İ as an i with a second dot, and so do the corpora that were made with it.
    return unicodedata.normalize("NFKC", _OPTIONAL_MARKS.sub("", text).casefold().replace("i\u0307", "i"))


def scored_words(expected: str, actual: str, language: str = AUTO) -> tuple[list[str], list[str]]:
    language = scoring_language(expected, language)
    return words(expected, language), words(actual, language)


def edits(wanted: list[str], found: list[str]) -> int:
    return int(edit_distance(wanted, found)["total"]) if wanted else len(found)


def word_errors(expected: str, actual: str, language: str = AUTO) -> int:
    return edits(*scored_words(expected, actual, language))
