"""Find the places where text may be cut, in any script.

ICU does this if it is installed. The light install leaves it out because of its size, and uses the simpler rules below.
"""

import warnings
from collections.abc import Iterable
from itertools import accumulate

import regex

from nemo2onnx.speech.words import UNSPACED

try:
    from icu4py.breakers import CharacterBreaker, LineBreaker, WordBreaker

    HAS_ICU = True
except ModuleNotFoundError:
    HAS_ICU = False

# A word starts after a space, a hyphen or a dash, and at each letter of a script without spaces.
_WORD_START = regex.compile(
    rf"""
    (?<![\p{{lb=OP}}\u0e40-\u0e44\u0ec0-\u0ec4][ ]*)  # Never cut after an opening bracket or a leading vowel,
    (?![ \p{{M}}\p{{lb=CL}}\p{{lb=CP}}\p{{lb=EX}}\p{{lb=IS}}\p{{lb=SY}}\p{{lb=NS}}])  # or before a closing mark.
    (?: (?<=[ ])
      | (?<=\w[-\u2010\u2013/!?\u2026])(?=\p{{L}})
      | (?<=\w)(?=\u2014) | (?<=\u2014)(?=\w)
      | (?<=\p{{lb=CL}}|{UNSPACED.pattern})(?=\p{{lb=OP}})
      | (?<!\p{{lb=QU}})(?={UNSPACED.pattern}) | (?<={UNSPACED.pattern}\p{{M}}*)(?=\w) )
    """,
    regex.VERBOSE,
)


def word_starts(text: str) -> set[int]:
    """Return the places where a word starts and a line may break. Punctuation stays with its word."""
    if HAS_ICU:
        return _starts(LineBreaker(text, "")) & _starts(WordBreaker(text, ""))
    if UNSPACED.search(text):
        warnings.warn(
            "Each character of a script without spaces is taken for a word. "
            "For whole words, install ICU's dictionaries: pip install icu4py",
            stacklevel=1,
        )
    return {0, len(text)} | ({match.start() for match in _WORD_START.finditer(text)} & letter_starts(text))


def letter_starts(text: str) -> set[int]:
    """Return the places where a letter starts. A letter includes its combining marks."""
    return _starts(CharacterBreaker(text, "") if HAS_ICU else regex.findall(r"\X", text))


def _starts(segments: Iterable[str]) -> set[int]:
    # The lengths are added up here because ICU's own offsets count UTF-16 units.
    return set(accumulate(map(len, segments), initial=0))
