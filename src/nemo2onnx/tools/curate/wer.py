"""Measure how far one transcript is from another, in percent of its words, or characters if it has no spaces."""

from collections.abc import Iterable

from nemo2onnx.core.languages import AUTO
from nemo2onnx.speech.words import edits, plain_words, scored_words

# Comparing takes time in proportion to the product of the two lengths. This limit is over a day of speech.
MOST_WORDS = 250_000


def wer_pct(expected: str, heard: str, language: str) -> float:
    """Return the word error rate as `evaluate` scores it."""
    return _pct(*scored_words(expected, heard, language or AUTO))


def disagreement_pct(one: str, other: str, language: str) -> float:
    """Return the share of the longer text's words that differ. The order of the two does not matter."""
    first, second = sorted(scored_words(one or other, other if one else "", language or AUTO), key=len, reverse=True)
    return _pct(first, second)


def verbatim_wer_pct(expected: str, heard: str) -> float:
    """Return the error rate without Whisper's normaliser, which would delete a model's endless "um" or "hmm"."""
    return _pct(plain_words(expected), plain_words(heard))


def given_wer_pct(given: str, segments: Iterable[str], language: str) -> float | None:
    """Return the segments' error rate against the input's transcript, or None if they are too long to compare."""
    wanted, found = scored_words(given, " ".join(segments), language or AUTO)
    return _pct(wanted, found) if len(wanted) * len(found) <= MOST_WORDS**2 else None


def _pct(wanted: list[str], found: list[str]) -> float:
    """Return the error rate in percent. If no words were wanted, any word makes it 100."""
    errors = edits(wanted, found)
    return round(100 * errors / (len(wanted) or errors or 1), 2)
