"""Cut a transcript into subtitles that are fit to read. Of all the ways that keep to the limits, the cheapest wins."""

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

LINE_WIDTH = 42  # a Chinese, Japanese or Korean character counts as two
SHORTEST_SECONDS, LONGEST_SECONDS = 1, 6
PAUSE_SECONDS = 1.2  # a longer one always ends a cue
LINGER_SECONDS = 0.6  # a word's end is that of its last token, which is too soon to take it off the screen

# What a break costs, by the text before and after it. The first that matches counts.
_CLOSERS = r"[\p{Pe}\p{Pf}\p{Pi}\"' ]*$"
_BREAK_COSTS = [
    (regex.compile(before), regex.compile(after), cost)
    for before, after, cost in [
        (r"\b(\p{Lu}|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,2}|Prof)\. $", "", 4.0),  # an initial, or a title
        (rf"[\p{{Sentence_Terminal}}…]{_CLOSERS}", r"(?!\p{Ll})", -3.0),
        (rf"[\p{{Terminal_Punctuation}}…\u2013—]{_CLOSERS}", "", 0.5),
        (r"\b[\p{Latin}\p{Cyrillic}\p{Greek}]{1,3} $", "", 3.0),  # most such words lean on the next: a, of, the
        (" $", "", 2.0),
        ("", r"\p{Hiragana}", 6.0),  # an ending or a particle
        ("", "", 4.0),
    ]
]
PAUSE_GAIN = 4.0  # for each second of silence at a break
EMPTINESS_COST = 2.0  # of a cue with next to no text, so that cues come out even
UNEVEN_LINES_COST = 6.0  # of a full line over an empty one
HASTE_COST = 20.0  # of a cue that the next one replaces too soon

# Nemotron's vocabulary has a space before most kana and many Thai marks, which those scripts do not write.
_KANA_OR_HAN = r"[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}]"
_STRAY_SPACE = regex.compile(rf"(?<={_KANA_OR_HAN}) (?={_KANA_OR_HAN})| (?=\p{{M}})")


@dataclass(frozen=True)
class Cue:
    lines: tuple[str, ...]
    start: float
    end: float


def cues(transcript: Transcript) -> list[Cue]:
    """In order, and none on the screen with another."""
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
    """The stretches that stay together, each with the space after it. They are words, unless one is too long."""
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
            is_whole = _fits_a_line(text[start:stop])  # unless the model wrote a line of punctuation
            yield from [word_of(letters[start:stop])] if is_whole else letters[start:stop]


def _spoken_stretches(text: str, places: list[int]) -> Iterator[tuple[int, int]]:
    """Punctuation that stands alone has no time, so it joins what follows it, or at the end what precedes it."""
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
    """Speech without a long pause. A place is the index of the unit after it."""

    def __init__(self, units: list[Word]) -> None:
        self._units = units
        self._break_costs = [0.0, *(_break_cost(*pair) for pair in pairwise(units)), 0.0]
        self._columns = list(accumulate((width(unit.text) for unit in units), initial=0))
        ends = [column + width(unit.text.rstrip()) for column, unit in zip(self._columns, units, strict=False)]
        # For each place, the furthest that a line from there reaches.
        self._reach = [
            min(max(bisect_right(ends, column + LINE_WIDTH), place + 1), len(units))
            for place, column in enumerate(self._columns)
        ]

    def cues(self) -> Iterator[Cue]:
        """Timed as they are spoken."""
        count = len(self._units)
        best = {count: (0.0, count)}  # for each place: the cost of all that follows, and where its cue ends
        for first in reversed(range(count)):
            ends = range(first + 1, self._reach[self._reach[first]] + 1)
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
        lacking = SHORTEST_SECONDS - (self._units[end].start - start) if end < len(self._units) else 0
        haste = 1 + lacking if lacking > 0 else 0
        return self._break_costs[end] + EMPTINESS_COST * emptiness**2 + HASTE_COST * haste

    def _lines(self, first: int, end: int) -> tuple[str, ...]:
        def cost(place: int) -> float:
            difference = abs(2 * self._columns[place] - self._columns[first] - self._columns[end])
            return self._break_costs[place] + UNEVEN_LINES_COST * difference / LINE_WIDTH

        places = [first, end]
        if self._reach[first] < end:
            fitting = (place for place in range(first + 1, self._reach[first] + 1) if self._reach[place] >= end)
            places.insert(1, min(fitting, key=cost))
        return tuple("".join(unit.text for unit in self._units[a:b]).strip() for a, b in pairwise(places))
