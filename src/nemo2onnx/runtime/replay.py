"""Tell a near-tie from a real difference, by replaying one search on another's logits."""

import math
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from nemo2onnx.arrays import Floats
from nemo2onnx.runtime.search import Heads, best_choice, search


def decisions_of(heads: Heads, frames: Floats) -> list[tuple[int, int, int]]:
    """Frame, token and duration of each, blanks too."""
    made = []

    def choose(frame: int, logits: Floats) -> tuple[int, int]:
        made.append((frame, *best_choice(logits, heads.model.blank)))
        return made[-1][1:]

    search(heads, frames, choose)
    return made


def disagreement(heads: Heads, frames: Floats, decisions: Iterable[Sequence[int]]) -> float:
    """Follow another search's decisions, and return by how much our logits ever preferred something else.

    Zero means the same tokens on the same frames. Following its path keeps one near-tie from spoiling the rest.
    """
    pending, gaps, blank = deque(decisions), [0.0], heads.model.blank

    def follow(frame: int, logits: Floats) -> tuple[int, int]:
        their_frame, token, duration = pending.popleft() if pending else (-1, blank, 0)
        gaps.append(logits[: blank + 1].max() - logits[token] if frame == their_frame else math.inf)
        if heads.model.durations:
            gaps.append(logits[blank + 1 :].max() - logits[blank + 1 + duration])
        return token, duration

    search(heads, frames, follow)
    return math.inf if pending else float(np.max(gaps))
