"""Greedy transducer search: the project's one decoding loop."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from nemo2onnx.arrays import Array, Floats
from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.runtime.session import Session

MAX_SYMBOLS = 10  # on one frame, as in NeMo


class Emission(NamedTuple):
    frame: int
    token: int


class Heads:
    """Predictor and joint, as two graphs or fused into one."""

    def __init__(self, model: Architecture, sessions: Mapping[str, Session]) -> None:
        self.model = model
        self._sessions = {name: session for name, session in sessions.items() if name != "encoder"}
        self._fused = "decoder_joint" in sessions
        self.reset()

    def reset(self) -> None:
        self.state: list[Array] = self._sessions["decoder_joint" if self._fused else "decoder"].zeros(2)
        self.advance(self.model.blank)

    def advance(self, token: int) -> None:
        """Feed the predictor a token. `state` is up to date once `logits` has been called."""
        self._token, self._state_before = token, self.state
        if not self._fused:
            self._prediction, _, *self.state = self._sessions["decoder"].run([[token]], [1], *self.state)

    def logits(self, frame: Floats) -> Floats:
        column = frame[None, :, None]
        if self._fused:
            logits, *self.state = self._sessions["decoder_joint"].run(column, [[self._token]], *self._state_before)
        else:
            (logits,) = self._sessions["joiner"].run(column, self._prediction)
        return logits[0, 0, -1].astype(np.float32, copy=False)  # type: ignore[no-any-return]


def _best(frame: int, logits: Floats) -> int:
    return int(logits.argmax())


def search(heads: Heads, frames: Floats, choose: Callable[[int, Floats], int] = _best) -> list[Emission]:
    heads.reset()
    end_of_turn, emissions = heads.model.end_of_turn_ids, []
    for index, frame in enumerate(frames):
        for _ in range(MAX_SYMBOLS):
            token = choose(index, heads.logits(frame))
            if token == heads.model.blank:
                break
            emissions.append(Emission(index, token))
            if token in end_of_turn:  # a predictor that has seen the end says nothing more
                heads.reset()
                break
            heads.advance(token)
    return emissions


def text_of(emissions: list[Emission], model: Architecture) -> str:
    end_of_turn = model.end_of_turn_ids
    pieces = (" " if token in end_of_turn else model.pieces[token] for _, token in emissions)
    return " ".join("".join(pieces).replace("<unk>", "").replace("▁", " ").split())
