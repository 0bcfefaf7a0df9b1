"""Where text may be cut in any script, by ICU's rules and its dictionaries of the scripts without spaces."""

from collections.abc import Iterable
from itertools import accumulate

from icu4py.breakers import CharacterBreaker, LineBreaker, WordBreaker


def word_starts(text: str) -> set[int]:
    """Where a line may start and a word does. Punctuation stays with its word."""
    return _starts(LineBreaker(text, "")) & _starts(WordBreaker(text, ""))


def letter_starts(text: str) -> set[int]:
    """A letter keeps its marks."""
    return _starts(CharacterBreaker(text, ""))


def _starts(segments: Iterable[str]) -> set[int]:
    """ICU's own offsets count UTF-16 units."""
    return set(accumulate(map(len, segments), initial=0))
