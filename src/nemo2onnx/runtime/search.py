"""Greedy search, for transducers and CTC: the project's one decoding loop."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from nemo2onnx.core.architecture import MAX_SYMBOLS, Architecture
from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.spelling import spoken_text

LANGUAGE_TAG = re.compile(r"<([a-z]{2,3}-[A-Z]{2})>")
Choose: TypeAlias = Callable[[int, Floats], tuple[int, int]]


class Emission(NamedTuple):
    frame: int
    token: int


class Heads:
    """Runs the predictor and the joint, as two graphs or one. A CTC model has neither: its frames are its logits."""

    def __init__(self, model: Architecture, sessions: Mapping[str, Session]) -> None:
        self.model = model
        self._sessions = {name: session for name, session in sessions.items() if name != "encoder"}
        self._fused = "decoder_joint" in sessions
        # Its inputs end with the two states. Some fused graphs take a length before them, and some do not.
        inputs = [] if model.is_ctc else self._sessions["decoder_joint" if self._fused else "decoder"].zeros(2)
        self._lengths = [[1] for _ in inputs[:-2]]
        self._initial_state = inputs[-2:]
        self.reset()

    def reset(self) -> None:
        self.state: list[Array] = self._initial_state
        self.advance(self.model.blank)

    def advance(self, token: int) -> None:
        """Feed the predictor a token. `state` is up to date once `logits` has been called."""
        self._token = token
        self._state_before = self.state
        if "decoder" in self._sessions:
            self._prediction, _, *self.state = self._sessions["decoder"].run([[token]], [1], *self.state)

    def logits(self, frame: Floats) -> Floats:
        if self.model.is_ctc:
            return frame
        column = frame[None, :, None]
        if self._fused:
            logits, *self.state = self._sessions["decoder_joint"].run(
                column, [[self._token]], *self._lengths, *self._state_before
            )
        else:
            (logits,) = self._sessions["joiner"].run(column, self._prediction)
        last: Floats = logits[0, 0, -1]
        return last


class Search:
    """Decodes frames as they arrive.

    `choose` turns a frame's index and logits into a token and a duration. By default, the best of each is taken.
    """

    def __init__(self, heads: Heads, choose: Choose | None = None) -> None:
        self._heads = heads
        self._choose = choose
        self._end_of_turn = heads.model.end_of_turn_ids
        self._index = 0  # This is the next frame to decode. A duration can move it past the frames seen so far.
        self._seen = 0
        self._previous = heads.model.blank
        heads.reset()

    def feed(self, frames: Floats) -> list[Emission]:
        heads = self._heads
        blank = heads.model.blank
        emissions = []
        symbols = 0
        first = self._seen
        self._seen += len(frames)
        while self._index < self._seen:
            logits = heads.logits(frames[self._index - first])
            token, skip = self._choose(self._index, logits) if self._choose else best_choice(logits, blank)
            if heads.model.is_ctc:  # CTC makes one choice for each frame, and a repeated choice is one token.
                is_repeat = token == self._previous
                self._previous = token
                token = blank if is_repeat else token
                skip = 1
            if token != blank:
                emissions.append(Emission(self._index, token))
                symbols += 1
                if token in self._end_of_turn:  # Without a reset, the predictor emits nothing after the end of a turn.
                    heads.reset()
                else:
                    heads.advance(token)
            if skip or token == blank or token in self._end_of_turn or symbols == MAX_SYMBOLS:
                self._index += max(skip, 1)
                symbols = 0
        return emissions


def search(heads: Heads, frames: Floats, choose: Choose | None = None) -> list[Emission]:
    return Search(heads, choose).feed(frames)


def best_choice(logits: Floats, blank: int) -> tuple[int, int]:
    """Return the best token and the best duration. Only a TDT model has durations, whose logits follow the blank's."""
    return int(logits[: blank + 1].argmax()), int(logits[blank + 1 :].argmax()) if len(logits) > blank + 1 else 0


def text_of(emissions: Iterable[Emission], model: Architecture) -> str:
    return spoken_text(model.pieces[token] for _, token in emissions)
