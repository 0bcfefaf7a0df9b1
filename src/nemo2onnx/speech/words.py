"""Comparing transcripts word by word."""

from collections.abc import Callable
from functools import cache

from kaldialign import edit_distance


@cache
def _normalizer() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    normalizer: Callable[[str], str] = EnglishTextNormalizer()
    return normalizer


def words(text: str) -> list[str]:
    """Whisper's English normalisation: no case, no punctuation, and one spelling for numbers and titles."""
    return _normalizer()(text).split()


def word_errors(expected: str, actual: str) -> int:
    wanted, found = words(expected), words(actual)
    return int(edit_distance(wanted, found)["total"]) if wanted else len(found)
