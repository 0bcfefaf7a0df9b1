"""Compare outputs and texts, and record each result as a `Check`. Calibration's trial and the gates both use these."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nemo2onnx.core.arrays import Array, Floats, relative_error
from nemo2onnx.core.settings import QuantizedGates, WordBudget
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

# A near-tie can empty a clip of fewer words than this. If a longer clip comes out empty, that is a fault.
FEWEST_WORDS_THAT_MUST_SURVIVE = 3
NEAR_BEST_GAP = 30  # logits within this much of the best are compared
ALWAYS_COMPARED = 8  # this many of the best logits are compared, however far apart they are


@dataclass(frozen=True)
class Check:
    name: str
    limit: float | None  # None if the check does not apply
    figure: float = 0.0
    clip: str = ""  # where the figure was worst
    note: str = ""

    @classmethod
    def worst(cls, name: str, limit: float, by_clip: Mapping[str, float]) -> Check:
        figures = {clip: math.inf if math.isnan(figure) else figure for clip, figure in by_clip.items()}
        clip = max(figures, key=figures.__getitem__)
        return cls(name, limit, figures[clip], clip)

    @classmethod
    def needs_text(cls, name: str) -> Check:
        return cls(name, None, note="a twin has random weights, and so no meaningful text")

    @property
    def verdict(self) -> Literal["passed", "failed", "not applicable"]:
        if self.limit is None:
            return "not applicable"
        return "passed" if self.figure <= self.limit else "failed"

    def record(self) -> dict[str, object]:
        figure = float(f"{self.figure:.3g}") if math.isfinite(self.figure) else None
        extra = {key: value for key, value in (("clip", self.clip), ("note", self.note)) if value}
        measured = {} if self.limit is None else {"figure": figure, "limit": self.limit}
        return {"verdict": self.verdict, **measured, **extra}

    def __str__(self) -> str:
        where = f" on clip {self.clip}" if self.clip else ""
        if self.note and not math.isfinite(self.figure):
            return f"{self.name}{where}: {self.note}"
        return f"{self.name}{where}: {self.figure:.3g}, limit {self.limit:.3g}" + (self.note and f" ({self.note})")


def failures(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check.verdict == "failed"]


def compare_frames(
    name: str, actual: Mapping[str, Floats], exact: Mapping[str, Floats], gates: QuantizedGates
) -> list[Check]:
    """Check the relative error of the median clip and of the worst, which on real weights is several times larger."""
    errors = {clip: relative_error(frames, exact[clip]) for clip, frames in actual.items()}
    worst = Check.worst(f"{name}, worst clip", round(gates.worst_clip * gates.encoder, 12), errors)
    return [Check(name, gates.encoder, statistics.median(errors.values()), worst.clip), worst]


def near_best(actual: Floats, exact: Floats, tokens: int) -> Array:
    """Return a mask, [steps, logits], of the logits that could sway either search. Those after `tokens` always can.

    A logit that is always very low, as EOU's `<EOB>` is at about -1000, would hide the error of all the others.
    """
    ours, theirs = (logits[:, :tokens] - logits[:, :tokens].max(axis=1, keepdims=True) for logits in (actual, exact))
    closeness = np.maximum(ours, theirs)
    floor = np.minimum(-NEAR_BEST_GAP, np.sort(closeness, axis=1)[:, -ALWAYS_COMPARED:][:, :1])
    return np.pad(~(closeness < floor), ((0, 0), (0, exact.shape[1] - tokens)), constant_values=True)


def logit_error(actual: Floats, exact: Floats, tokens: int) -> float:
    """Return the relative error of the logits near the best. They are centred, as a shared offset would hide it."""
    if actual.shape != exact.shape:
        return math.inf
    chosen = near_best(actual, exact, tokens)

    def centred(logits: Floats) -> Array:
        groups = zip(np.split(logits, [tokens], axis=1), np.split(chosen, [tokens], axis=1), strict=True)
        return np.concatenate(
            [(part - part.mean(axis=1, keepdims=True, where=kept))[kept] for part, kept in groups if kept.size]
        )

    return relative_error(centred(actual), centred(exact))


def compare_heads(
    label: str, actual: tuple[Floats, Floats], exact: tuple[Floats, Floats], tokens: int, limit: float
) -> list[Check]:
    """Check the relative errors of the predictor's states and of the joint's logits."""
    errors = {"decoder": relative_error(actual[0], exact[0]), "joiner": logit_error(actual[1], exact[1], tokens)}
    return [Check(f"{label} {part}", limit, error) for part, error in errors.items()]


def added_errors(
    clips: list[Clip], before: Mapping[str, str], after: Mapping[str, str], noise_deviations: float
) -> tuple[int, int, float]:
    """Return the word errors in `before`, those in `after`, and the difference that chance would explain."""
    first, second = (sum(word_errors(c.text, texts[c.name], c.language) for c in clips) for texts in (before, after))
    # A word that changes in a near-tie is as likely to be mended as broken, so n changes move the count by about √n.
    changed = sum(word_errors(before[clip.name], after[clip.name], clip.language) for clip in clips)
    return first, second, round(noise_deviations * math.sqrt(changed), 1)


def compare_texts(
    name: str, clips: list[Clip], expected: Mapping[str, str], actual: Mapping[str, str], budget: WordBudget
) -> Check:
    """Check how many words differ over all the clips. Fail if there is no text to compare, or a clip lost it all."""
    counts = {clip: len(words(expected[clip.name], clip.language)) for clip in clips}
    total = sum(counts.values())
    limit = budget.allowed(total)
    if not total:
        return Check(name, limit, math.inf, note="there is no text to compare with, although the clips hold speech")
    for clip, count in counts.items():
        too_many_to_lose = max(FEWEST_WORDS_THAT_MUST_SURVIVE, len(words(clip.text, clip.language)) / 2)
        if count >= min(too_many_to_lose, total) and not words(actual[clip.name]):
            return Check(name, limit, math.inf, clip.name, f"no text where {count} words were expected")
    errors = {clip: word_errors(expected[clip.name], actual[clip.name], clip.language) for clip in clips}
    worst = max(errors, key=errors.__getitem__)
    by_language = []
    for language in dict.fromkeys(clip.language for clip in clips if clip.text):
        wrong, said = (sum(n for c, n in tally.items() if c.language == language) for tally in (errors, counts))
        by_language.append(f"{language}: {wrong} of {said} words")
    return Check(name, limit, sum(errors.values()), worst.name if errors[worst] else "", ", ".join(by_language))
