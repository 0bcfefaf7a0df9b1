"""What was heard: tokens, words and events with their times, in seconds from the start of the audio."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from nemo2onnx.checkpoint.architecture import END_OF_TURN
from nemo2onnx.geometry import FRAME_MS
from nemo2onnx.runtime.search import LANGUAGE_TAG, UNSPOKEN, spoken_text

KANA_AND_HAN = "[\u3040-\u30ff\u3400-\u9fff]"


def starts_word(piece: str) -> bool:
    """In scripts without spaces, each token is timed as a word."""
    return piece.startswith("▁") or re.match(KANA_AND_HAN, piece) is not None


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
    kind: str  # "EOU", the end of an utterance, or "EOB", the end of a backchannel such as "uh-huh"
    time: float


@dataclass(frozen=True)
class Transcript:
    """Of one utterance, or of a whole recording."""

    tokens: tuple[Token, ...] = ()

    @classmethod
    def joined(cls, parts: Iterable["Transcript"]) -> "Transcript":
        return cls(tuple(token for part in parts for token in part.tokens))

    @property
    def text(self) -> str:
        return spoken_text(token.piece for token in self.tokens)

    @property
    def words(self) -> list[Word]:
        groups: list[list[Token]] = [[]]
        for token in self.tokens:
            if starts_word(token.piece) or token.piece in END_OF_TURN:
                groups.append([])
            if token.piece not in END_OF_TURN and not UNSPOKEN.fullmatch(token.piece):
                groups[-1].append(token)
        return [
            Word(text, group[0].time, round(group[-1].time + FRAME_MS / 1000, 2))
            for group in groups
            if (text := spoken_text(token.piece for token in group))
        ]

    @property
    def events(self) -> list[Event]:
        return [Event(token.piece.strip("<>"), token.time) for token in self.tokens if token.piece in END_OF_TURN]

    @property
    def language(self) -> str | None:
        """The language that the model tagged most often. Only a prompted model does, and only under `auto`."""
        tags = Counter(tag[1] for token in self.tokens if (tag := LANGUAGE_TAG.fullmatch(token.piece)))
        return max(tags, key=tags.__getitem__, default=None)
