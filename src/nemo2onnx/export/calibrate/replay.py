"""Lead a predictor and joint along a given path, to compare them with others and to tell near-ties from errors."""

import math
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Floats
from nemo2onnx.runtime.search import Emission, Heads, best_choice, search

PREDICTOR_STEPS = 32


def decisions_of(heads: Heads, frames: Floats) -> list[tuple[int, int, int]]:
    """Search the frames, and return the frame, token and duration of every decision, blanks included."""
    decisions = []

    def choose(frame: int, logits: Floats) -> tuple[int, int]:
        decisions.append((frame, *best_choice(logits, heads.model.blank)))
        return decisions[-1][1:]

    search(heads, frames, choose)
    return decisions


def replayed(decisions: Sequence[Sequence[int]], model: Architecture) -> list[Emission]:
    """Return the tokens that a search with these decisions emits."""
    before = [model.blank, *(token for _, token, _ in decisions)]
    return [
        Emission(frame, token)
        for (frame, token, _), previous in zip(decisions, before, strict=False)
        if token != model.blank and not (model.is_ctc and token == previous)
    ]


def disagreement(heads: Heads, frames: Floats, decisions: Iterable[Sequence[int]]) -> float:
    """Follow another search's decisions, and return by how much our logits ever preferred something else.

    Zero means the same tokens on the same frames. Following its path keeps one near-tie from spoiling the rest.
    """
    pending = deque(decisions)
    gaps = [0.0]
    blank = heads.model.blank

    def follow(frame: int, logits: Floats) -> tuple[int, int]:
        their_frame, token, duration = pending.popleft() if pending else (-1, blank, 0)
        gaps.append(logits[: blank + 1].max() - logits[token] if frame == their_frame else math.inf)
        if heads.model.durations:
            gaps.append(logits[blank + 1 :].max() - logits[blank + 1 + duration])
        return token, duration

    search(heads, frames, follow)
    return math.inf if pending else float(np.max(gaps))


def predictor_inputs(model: Architecture, frames: Floats) -> tuple[list[int], Floats]:
    """Return random tokens to feed the predictor after the start symbol, and a frame to join with each prediction."""
    tokens = np.random.default_rng(0).integers(0, model.blank, PREDICTOR_STEPS - 1).tolist()
    return tokens, frames[np.linspace(0, len(frames) - 1, PREDICTOR_STEPS).astype(int)]


def exercise(heads: Heads, frames: Floats) -> tuple[Floats, Floats]:
    """Return the predictor's states and the joint's logits on `predictor_inputs`."""
    tokens, inputs = predictor_inputs(heads.model, frames)
    states, logits = [], []
    heads.reset()
    for frame, next_token in zip(inputs, [*tokens, 0], strict=True):
        logits.append(heads.logits(frame))
        states.append(np.concatenate([part.ravel() for part in heads.state]))
        heads.advance(next_token)
    return np.stack(states), np.stack(logits)
