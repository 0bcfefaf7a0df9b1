"""How far one transcript is from another, in percent of its words, or of its characters if it has no spaces."""

from collections.abc import Iterable

from nemo2onnx.core.languages import AUTO
from nemo2onnx.speech.words import edits, plain_words, scored_words

# The time goes by the product of the two lengths. This is over a day of speech without a break.
MOST_WORDS = 250_000


def wer_pct(expected: str, heard: str, language: str) -> float:
    """As `evaluate` scores it."""
    return _pct(*scored_words(expected, heard, language or AUTO))


def disagreement_pct(one: str, other: str, language: str) -> float:
    """Of the longer one's words, so it is the same both ways, and 100 if no word lines up."""
    first, second = sorted(scored_words(one or other, other if one else "", language or AUTO), key=len, reverse=True)
    return _pct(first, second)


def verbatim_wer_pct(expected: str, heard: str) -> float:
    """Without Whisper's normaliser, which deletes the "um" and "hmm" that loops are often made of."""
    return _pct(plain_words(expected), plain_words(heard))


def given_wer_pct(given: str, segments: Iterable[str], language: str) -> float | None:
    wanted, found = scored_words(given, " ".join(segments), language or AUTO)
    return _pct(wanted, found) if len(wanted) * len(found) <= MOST_WORDS**2 else None


def _pct(wanted: list[str], found: list[str]) -> float:
    """Against no words at all, any word makes it 100."""
    errors = edits(wanted, found)
    return round(100 * errors / (len(wanted) or errors or 1), 2)
