"""Transcripts, with their tokens, words and events. Times are in seconds from the start of the audio."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import regex

from nemo2onnx.core.architecture import END_OF_TURN
from nemo2onnx.core.geometry import FRAME_MS
from nemo2onnx.runtime.boundaries import word_starts
from nemo2onnx.runtime.search import LANGUAGE_TAG
from nemo2onnx.runtime.spelling import spelled, spoken_text
from nemo2onnx.speech.words import UNSPACED

KANA_AND_HAN = r"[\p{Han}\p{Hiragana}\p{Katakana}]"
# Punctuation is not spoken, except for the signs that stand for a word and the mark of an unknown letter.
SPOKEN = regex.compile(r"[^\p{P}\s]|[%&@#\u2047]")
_WORD_START = regex.compile(rf"▁(?![\p{{M}}\p{{Term}}\p{{Pe}}])|{KANA_AND_HAN}")


def starts_word(piece: str) -> bool:
    """Return whether `piece` starts a word. Some vocabularies also put a space before a full stop or a vowel sign."""
    return _WORD_START.match(piece) is not None


@dataclass(frozen=True)
class Token:
    piece: str
    id: int
    time: float


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float


@dataclass(frozen=True)
class Event:
    kind: str  # It is "EOU" at the end of an utterance, and "EOB" at the end of a backchannel such as "uh-huh".
    time: float


@dataclass(frozen=True)
class Transcript:
    """The tokens of one utterance, or of a whole recording."""

    tokens: tuple[Token, ...] = ()

    @classmethod
    def joined(cls, parts: Iterable["Transcript"]) -> Self:
        return cls(tuple(token for part in parts for token in part.tokens))

    @property
    def text(self) -> str:
        return spoken_text(token.piece for token in self.tokens)

    @property
    def letters(self) -> list[Word]:
        """Each character of `text` with its times. Punctuation takes no time, however late the model wrote it."""
        letters: list[Word] = []
        start = end = 0.0
        for token, text in zip(self.tokens, spelled(token.piece for token in self.tokens), strict=True):
            for char in text:
                if SPOKEN.match(char):
                    start = max(start, token.time)
                    end = round(start + FRAME_MS / 1000, 2)
                    letters.append(Word(char, start, end))
                elif not char.isspace() or (letters and letters[-1].text != " "):
                    letters.append(Word(" " if char.isspace() else char, end, end))
        return letters[:-1] if letters and letters[-1].text == " " else letters

    @property
    def words(self) -> list[Word]:
        """The words with their times. They are split at spaces, or by a dictionary in scripts without spaces."""
        letters = self.letters
        return [word_of(letters[first:end]) for first, end in _word_places("".join(char.text for char in letters))]

    @property
    def events(self) -> list[Event]:
        return [Event(token.piece.strip("<>"), token.time) for token in self.tokens if token.piece in END_OF_TURN]

    @property
    def language(self) -> str | None:
        """The language that the model tagged most often.

        Only a model with prompts writes tags, and only under `auto`.
        """
        tags = Counter(tag[1] for token in self.tokens if (tag := LANGUAGE_TAG.fullmatch(token.piece)))
        return max(tags, key=tags.__getitem__, default=None)


def word_of(letters: list[Word]) -> Word:
    spoken = [letter for letter in letters if letter.end > letter.start] or letters
    return Word("".join(letter.text for letter in letters), spoken[0].start, spoken[-1].end)


def _word_places(text: str) -> Iterator[tuple[int, int]]:
    for run in regex.finditer("[^ ]+", text):
        cuts = sorted(word_starts(run[0])) if UNSPACED.search(run[0]) else (0, len(run[0]))
        yield from pairwise(run.start() + cut for cut in cuts)
