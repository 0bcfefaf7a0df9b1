"""Cut a transcript into readable subtitles. Each way to cut it within the limits has a cost, and the cheapest wins."""

import math
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

import regex

from nemo2onnx.runtime.boundaries import letter_starts, word_starts
from nemo2onnx.runtime.transcript import SPOKEN, Transcript, Word, word_of
from nemo2onnx.speech.words import UNSPACED

LINE_WIDTH = 42  # A Chinese, Japanese or Korean character counts as two.
SHORTEST_SECONDS, LONGEST_SECONDS = 1, 6
PAUSE_SECONDS = 1.2  # A longer pause always ends a cue.
LINGER_SECONDS = 0.6  # A cue stays this long after its last token, so that it can be read.

# The cost of a break depends on the text before and after it. The first rule that matches applies.
_CLOSERS = r"[\p{Pe}\p{Pf}\p{Pi}\"' ]*$"
_BREAK_COSTS = [
    (regex.compile(before), regex.compile(after), cost)
    for before, after, cost in [
        # An initial or a title ends no sentence.
        (r"\b(\p{Lu}|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,2}|Prof)\. $", "", 4.0),
        (rf"[\p{{Sentence_Terminal}}…]{_CLOSERS}", r"(?!\p{Ll})", -3.0),
        (rf"[\p{{Terminal_Punctuation}}…\u2013—]{_CLOSERS}", "", 0.5),
        (r"\b[\p{Latin}\p{Cyrillic}\p{Greek}]{1,3} $", "", 3.0),  # Short words belong to the next one: a, of, the.
        (" $", "", 2.0),
        ("", r"\p{Hiragana}", 6.0),  # Hiragana is usually an ending or a particle.
        ("", "", 4.0),
    ]
]
PAUSE_GAIN = 4.0  # Each second of silence makes a break this much cheaper.
EMPTINESS_COST = 2.0  # An almost empty cue costs this much, so that cues come out even.
UNEVEN_LINES_COST = 6.0  # A full line over an empty one costs this much.
HASTE_COST = 20.0  # A cue that the next one replaces too soon costs this much.

# Nemotron's vocabulary has a space before most kana and many Thai marks, which those scripts do not write.
_KANA_OR_HAN = r"[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}]"
_STRAY_SPACE = regex.compile(rf"(?<={_KANA_OR_HAN}) (?={_KANA_OR_HAN})| (?=\p{{M}})")


@dataclass(frozen=True)
class Cue:
    lines: tuple[str, ...]
    start: float
    end: float


def cues(transcript: Transcript) -> list[Cue]:
    """Return the transcript's cues in order. No two overlap in time."""
    found: list[Cue] = []
    for passage in _passages(_units(transcript.letters)):
        found += Passage(passage).cues()
    shown: list[Cue] = []
    for index, cue in enumerate(found):
        start = max(cue.start, shown[-1].end if shown else 0)
        following = found[index + 1].start if index + 1 < len(found) else math.inf
        end = min(max(cue.end + LINGER_SECONDS, start + SHORTEST_SECONDS), start + LONGEST_SECONDS, following)
        # A model can write more at one instant than a cue holds.
        shown.append(Cue(cue.lines, start, round(end if end > start else start + SHORTEST_SECONDS, 3)))
    return shown


def width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)


def _units(letters: list[Word]) -> Iterator[Word]:
    """Yield the stretches of text that are never cut, each with its trailing space. They are words, unless too long."""
    stray = {space.start() for space in _STRAY_SPACE.finditer("".join(letter.text for letter in letters))}
    letters = [letter for index, letter in enumerate(letters) if index not in stray]
    text = "".join(letter.text for letter in letters)
    # A dictionary can make one word of the letters on both sides of a pause.
    after_pauses = {
        index
        for index, (before, letter) in enumerate(pairwise(letters), 1)
        if letter.start - before.end > PAUSE_SECONDS and UNSPACED.match(letter.text)
    }
    in_words = letter_starts(text)
    for first, end in _spoken_stretches(text, sorted(word_starts(text) | (after_pauses & in_words))):
        word = word_of(letters[first:end])
        if _fits_a_line(word.text) and word.end - word.start <= LONGEST_SECONDS:
            yield word
            continue
        places = [place for place in range(first + 1, end) if place in in_words and SPOKEN.match(text, place)]
        for start, stop in _spoken_stretches(text, [first, *places, end]):
            is_whole = _fits_a_line(text[start:stop])  # It fits unless the model wrote a whole line of punctuation.
            yield from [word_of(letters[start:stop])] if is_whole else letters[start:stop]


def _spoken_stretches(text: str, places: list[int]) -> Iterator[tuple[int, int]]:
    """Return the stretches between `places`, merged so that each has a spoken letter.

    Lone punctuation has no time, so it joins the next stretch, or the previous one at the end of the text.
    """
    ends = [end for first, end in pairwise(places) if SPOKEN.search(text, first, end)]
    return pairwise([places[0], *ends[:-1], places[-1]] if ends else ())


def _fits_a_line(text: str) -> bool:
    return width(text.rstrip()) <= LINE_WIDTH


def _passages(units: Iterator[Word]) -> Iterator[list[Word]]:
    passage: list[Word] = []
    for unit in units:
        if passage and unit.start - passage[-1].end > PAUSE_SECONDS:
            yield passage
            passage = []
        passage.append(unit)
    if passage:
        yield passage


def _break_cost(before: Word, after: Word) -> float:
    cost = next(cost for left, right, cost in _BREAK_COSTS if left.search(before.text) and right.match(after.text))
    return cost - PAUSE_GAIN * max(0.0, after.start - before.end)


class Passage:
    """Speech without a long pause. A `place` is a position between units, given as the index of the unit after it."""

    def __init__(self, units: list[Word]) -> None:
        self._units = units
        self._break_costs = [0.0, *(_break_cost(*pair) for pair in pairwise(units)), 0.0]
        self._columns = list(accumulate((width(unit.text) for unit in units), initial=0))
        ends = [column + width(unit.text.rstrip()) for column, unit in zip(self._columns, units, strict=False)]
        # A line that starts at each place can go as far as this one.
        self._line_ends = [
            min(max(bisect_right(ends, column + LINE_WIDTH), place + 1), len(units))
            for place, column in enumerate(self._columns)
        ]

    def cues(self) -> Iterator[Cue]:
        """Yield the cheapest sequence of cues, with the times at which they are spoken."""
        count = len(self._units)
        # Each place maps to the cost of all that follows it, and to the end of the cue that starts there.
        best = {count: (0.0, count)}
        for first in reversed(range(count)):
            ends = range(first + 1, self._line_ends[self._line_ends[first]] + 1)
            best[first] = min((self._cost(first, end) + best[end][0], end) for end in ends)
        first = 0
        while first < count:
            end = best[first][1]
            yield Cue(self._lines(first, end), self._units[first].start, self._units[end - 1].end)
            first = end

    def _cost(self, first: int, end: int) -> float:
        start = self._units[first].start
        if end > first + 1 and self._units[end - 1].end - start > LONGEST_SECONDS:
            return math.inf
        emptiness = 1 - (self._columns[end] - self._columns[first]) / (2 * LINE_WIDTH)
        seconds_short = SHORTEST_SECONDS - (self._units[end].start - start) if end < len(self._units) else 0
        haste = 1 + seconds_short if seconds_short > 0 else 0
        return self._break_costs[end] + EMPTINESS_COST * emptiness**2 + HASTE_COST * haste

    def _lines(self, first: int, end: int) -> tuple[str, ...]:
        def cost(place: int) -> float:
            difference = abs(2 * self._columns[place] - self._columns[first] - self._columns[end])
            return self._break_costs[place] + UNEVEN_LINES_COST * difference / LINE_WIDTH

        places = [first, end]
        if self._line_ends[first] < end:
            fitting = (place for place in range(first + 1, self._line_ends[first] + 1) if self._line_ends[place] >= end)
            places.insert(1, min(fitting, key=cost))
        return tuple("".join(unit.text for unit in self._units[a:b]).strip() for a, b in pairwise(places))
