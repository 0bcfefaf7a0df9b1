"""Greedy transducer search: the project's one decoding loop."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from nemo2onnx.arrays import Array, Floats
from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.runtime.session import Session

MAX_SYMBOLS = 10  # on one frame, as in NeMo
UNSPOKEN = re.compile(r"<unk>|<[a-z]{2,3}-[A-Z]{2}>")  # the second kind are language tags


class Emission(NamedTuple):
    frame: int
    token: int


class Heads:
    """Predictor and joint, as two graphs or fused into one."""

    def __init__(self, model: Architecture, sessions: Mapping[str, Session]) -> None:
        self.model = model
        self._sessions = {name: session for name, session in sessions.items() if name != "encoder"}
        self._fused = "decoder_joint" in sessions
        # Its inputs end with the two states. Some fused graphs take a length before them, and some do not.
        *others, hidden, cell = self._sessions["decoder_joint" if self._fused else "decoder"].zeros(2)
        self._lengths, self._initial_state = [[1]] * len(others), [hidden, cell]
        self.reset()

    def reset(self) -> None:
        self.state: list[Array] = self._initial_state
        self.advance(self.model.blank)

    def advance(self, token: int) -> None:
        """Feed the predictor a token. `state` is up to date once `logits` has been called."""
        self._token, self._state_before = token, self.state
        if not self._fused:
            self._prediction, _, *self.state = self._sessions["decoder"].run([[token]], [1], *self.state)

    def logits(self, frame: Floats) -> Floats:
        column = frame[None, :, None]
        if self._fused:
            logits, *self.state = self._sessions["decoder_joint"].run(
                column, [[self._token]], *self._lengths, *self._state_before
            )
        else:
            (logits,) = self._sessions["joiner"].run(column, self._prediction)
        last: Floats = logits[0, 0, -1]
        return last


def search(
    heads: Heads, frames: Floats, choose: Callable[[int, Floats], tuple[int, int]] | None = None
) -> list[Emission]:
    """`choose` turns a frame's index and logits into a token and a duration. By default it takes the best of each."""
    model, emissions = heads.model, []
    end_of_turn = model.end_of_turn_ids
    heads.reset()
    index = symbols = 0
    while index < len(frames):
        logits = heads.logits(frames[index])
        token, skip = choose(index, logits) if choose else best_choice(logits, model.blank)
        if token != model.blank:
            emissions.append(Emission(index, token))
            symbols += 1
            if token in end_of_turn:  # a predictor that has seen the end says nothing more
                heads.reset()
            else:
                heads.advance(token)
        if skip or token == model.blank or token in end_of_turn or symbols == MAX_SYMBOLS:
            index, symbols = index + max(skip, 1), 0
    return emissions


def best_choice(logits: Floats, blank: int) -> tuple[int, int]:
    """Only a TDT model has logits after the blank's."""
    return int(logits[: blank + 1].argmax()), int(logits[blank + 1 :].argmax()) if len(logits) > blank + 1 else 0


def text_of(emissions: list[Emission], model: Architecture) -> str:
    end_of_turn = model.end_of_turn_ids
    pieces = (" " if token in end_of_turn else model.pieces[token] for _, token in emissions)
    return " ".join(UNSPOKEN.sub("", "".join(pieces)).replace("▁", " ").split())
