"""The result of comparing one thing, as calibration's trial and the gates report it."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nemo2onnx.arrays import Floats, relative_error
from nemo2onnx.config.settings import WordBudget
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

# Fewer words than this can vanish in a near-tie; more cannot.
TELLING_WORDS = 3
WORST_CLIP_ALLOWANCE = 2.5


@dataclass(frozen=True)
class Check:
    name: str
    limit: float | None  # None: not applicable
    figure: float = 0.0
    clip: str = ""  # where the figure was worst
    note: str = ""

    @classmethod
    def worst(cls, name: str, limit: float, by_clip: Mapping[str, float]) -> "Check":
        figures = {clip: math.inf if math.isnan(figure) else figure for clip, figure in by_clip.items()}
        clip = max(figures, key=figures.__getitem__)
        return cls(name, limit, figures[clip], clip)

    @classmethod
    def needs_text(cls, name: str) -> "Check":
        return cls(name, None, note="a twin has random weights, and so no meaningful text")

    @property
    def verdict(self) -> Literal["passed", "failed", "not applicable"]:
        if self.limit is None:
            return "not applicable"
        return "passed" if self.figure <= self.limit else "failed"

    def record(self) -> dict[str, object]:
        figure = float(f"{self.figure:.3g}") if math.isfinite(self.figure) else None
        extra = {key: value for key, value in (("clip", self.clip), ("note", self.note)) if value}
        return {
            "verdict": self.verdict,
            **({} if self.limit is None else {"figure": figure, "limit": self.limit}),
            **extra,
        }

    def __str__(self) -> str:
        where = f" on clip {self.clip}" if self.clip else ""
        if self.note and not math.isfinite(self.figure):
            return f"{self.name}{where}: {self.note}"
        return f"{self.name}{where}: {self.figure:.3g}, limit {self.limit:.3g}" + (self.note and f" ({self.note})")


def failures(checks: list[Check]) -> list[Check]:
    return [check for check in checks if check.verdict == "failed"]


def compare_frames(name: str, actual: Mapping[str, Floats], exact: Mapping[str, Floats], limit: float) -> list[Check]:
    """Relative error of the median clip, and of the worst. On trained weights that is two or three times as large."""
    errors = {clip: relative_error(frames, exact[clip]) for clip, frames in actual.items()}
    worst = Check.worst(f"{name}, worst clip", round(WORST_CLIP_ALLOWANCE * limit, 12), errors)
    return [Check(name, limit, statistics.median(errors.values()), worst.clip), worst]


def compare_heads(label: str, actual: tuple[Floats, Floats], exact: tuple[Floats, Floats], limit: float) -> list[Check]:
    """Of states and logits. Only differences between logits count: an offset that they share would hide the error."""
    ours, theirs = (logits - logits.mean(axis=1, keepdims=True) for _, logits in (actual, exact))
    errors = {"decoder": relative_error(actual[0], exact[0]), "joiner": relative_error(ours, theirs)}
    return [Check(f"{label} {part}", limit, error) for part, error in errors.items()]


def compare_texts(
    name: str, clips: list[Clip], expected: Mapping[str, str], actual: Mapping[str, str], budget: WordBudget
) -> Check:
    """Words that differ, summed over the clips. No text at all proves nothing, and an emptied clip is never noise."""
    counts = {clip: len(words(expected[clip.name], clip.language)) for clip in clips}
    total = sum(counts.values())
    limit = budget.allowed(total)
    if not total:
        return Check(name, limit, math.inf, note="there is no text to compare with, although the clips hold speech")
    for clip, count in counts.items():
        telling = max(TELLING_WORDS, len(words(clip.text, clip.language)) / 2)
        if count >= min(telling, total) and not words(actual[clip.name]):
            return Check(name, limit, math.inf, clip.name, f"no text where {count} words were expected")
    errors = {clip: word_errors(expected[clip.name], actual[clip.name], clip.language) for clip in clips}
    worst, by_language = max(errors, key=errors.__getitem__), []
    for language in dict.fromkeys(clip.language for clip in clips if clip.text):
        wrong, said = (sum(n for c, n in tally.items() if c.language == language) for tally in (errors, counts))
        by_language.append(f"{language}: {wrong} of {said} words")
    return Check(name, limit, sum(errors.values()), worst.name if errors[worst] else "", ", ".join(by_language))
