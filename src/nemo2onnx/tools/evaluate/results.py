"""The records that an evaluation produces, and the error rates in them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from nemo2onnx.core.languages import AUTO
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import edits, metric, scored_words

type Measure = Literal["accuracy", "agreement"]
RESAMPLES = 2000
ALL = "all"
# For either of these reasons a clip is scored apart from the total, because its errors are not the model's fault.
DAMAGED = "damaged audio"
UNKNOWN_LANGUAGE = "not a language of the model"


def printable(text: str) -> str:
    """Escape whatever UTF-8 cannot encode, which a file's name may hold."""
    return text.encode(errors="backslashreplace").decode()


class ClipResult(BaseModel):
    name: str
    language: str
    prompt: str | None  # It is None for a model without prompts.
    expected: str
    heard: str
    errors: int
    units: int  # The number of words, or of characters if the script has no spaces.
    model_labelled: bool = False  # Whether a model wrote `expected`.
    apart: str = ""  # Why the clip is not in the total.

    @classmethod
    def of(cls, clip: Clip, heard: str, prompt: str | None = None, apart: str = "") -> ClipResult:
        wanted, found = scored_words(clip.text, heard, clip.language)
        return cls(
            name=printable(clip.name),
            language=clip.language,
            prompt=prompt,
            expected=printable(clip.text),
            heard=heard,
            errors=edits(wanted, found),
            units=len(wanted),
            model_labelled=clip.model_labelled,
            apart=apart,
        )


class Score(BaseModel):
    metric: str
    measures: Measure = "accuracy"  # It is agreement if a model wrote any of the transcripts.
    rate: float | None  # It is None if the transcripts hold no word.
    low: float | None
    high: float | None
    errors: int
    units: int

    @classmethod
    def of(cls, clips: Sequence[ClipResult]) -> Score:
        """Return the clips' error rate with its 95% interval, which resamples whole clips because errors cluster."""
        counts = np.array([(clip.errors, clip.units) for clip in clips])
        errors, units = counts.sum(axis=0).tolist()
        # A clip with no words and no errors adds nothing to the rate, so it does not affect the metric's name.
        counted = [clip for clip in clips if clip.units or clip.errors] or clips
        name = " and ".join(sorted({metric(clip.language, clip.expected or clip.heard) for clip in counted})[::-1])
        measures: Measure = "agreement" if any(clip.model_labelled for clip in clips) else "accuracy"
        if not units:
            return cls(metric=name, measures=measures, rate=None, low=None, high=None, errors=errors, units=0)
        random = np.random.default_rng(0)
        draws = np.array([counts[random.integers(0, len(counts), len(counts))].sum(axis=0) for _ in range(RESAMPLES)])
        low, high = np.percentile(draws[:, 0] / np.maximum(draws[:, 1], 1), [2.5, 97.5])
        # Resampling finds no spread in few clips or few errors, so widen the interval to at least Wilson's.
        share = min(errors / units, 1)
        spread = 1.96**2 / units
        margin = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
        low = min(low, max(0, (share + spread / 2 - margin) / (1 + spread)))
        high = max(high, (share + spread / 2 + margin) / (1 + spread))
        return cls(metric=name, measures=measures, rate=errors / units, low=low, high=high, errors=errors, units=units)

    @property
    def name(self) -> str:
        return self.metric if self.measures == "accuracy" else self.measures

    def __str__(self) -> str:
        if self.rate is None:
            return "no words"
        figure = f"{self.rate:.1%} ({self.low:.1%} to {self.high:.1%})"
        if self.measures == "accuracy":
            return figure
        return f"{max(0, 1 - self.rate):.1%} agreement: {self.metric} {figure} against model labels"


class Summary(BaseModel):
    name: str
    checkpoint: str
    kind: str
    precision: str
    mode: str
    context: tuple[int, ...]
    latency_ms: int | None
    megabytes: float
    speech: str
    speech_seconds: float
    # The keys are "all" and each language. A prompted model has each again with ", auto". The groups of clips that
    # are scored apart come last. A twin has no scores.
    scores: dict[str, Score]
    float_score: Score | None = None  # The float model's score on the same clips. Only a build has it.
    threads: int
    end_of_utterance_ms: float | None
    end_of_utterance_missed: int | None
    peak_megabytes: float


class Speed(BaseModel):
    """A bundle's speed: the median over the rounds, with the lowest and the highest."""

    rounds: int
    real_time_factor: float
    real_time_factor_low: float
    real_time_factor_high: float
    step_ms_median: float
    step_ms_p95: float
    live_streams: int | None
    live_streams_low: int | None
    live_streams_high: int | None

    def factor_text(self) -> str:
        digits = 3 if self.real_time_factor >= 0.1 else 4
        low, high = self.real_time_factor_low, self.real_time_factor_high
        return f"{self.real_time_factor:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"

    def streams_text(self) -> str:
        return f"{self.live_streams} ({self.live_streams_low} to {self.live_streams_high})"


def bundle_digest(gates: Mapping[str, Any]) -> str:
    """Return a digest of the files in a parity report, which ties a measured speed to its bundle."""
    return hashlib.sha256(json.dumps(gates["files"], sort_keys=True).encode()).hexdigest()[:12]


class Evaluation(BaseModel):
    summary: Summary
    clips: list[ClipResult]
    bad_rows: list[str]  # These were left out.
    damaged_rows: list[str] = []  # These were scored apart, because audio is missing.
    doubtful_rows: list[str] = []  # These were counted, though their audio has a lesser fault.


def scores(clips: list[ClipResult]) -> dict[str, Score]:
    counted = [clip for clip in clips if not clip.apart]
    given = [clip for clip in counted if _is_as_declared(clip)]
    automatic = [clip for clip in counted if clip.prompt == AUTO] if len(given) < len(counted) else []
    groups: defaultdict[str, list[ClipResult]] = defaultdict(list)
    for suffix, group in (("", given), (f", {AUTO}", automatic)):
        for clip in group:
            groups[f"{ALL}{suffix}"].append(clip)
        if len({clip.language for clip in group}) > 1:
            for clip in sorted(group, key=lambda clip: clip.language):
                groups[f"{'unspecified' if clip.language == AUTO else clip.language}{suffix}"].append(clip)
    for clip in sorted(clips, key=lambda clip: (clip.apart, clip.language)):
        if clip.apart and _is_as_declared(clip):
            groups[DAMAGED if clip.apart == DAMAGED else f"{clip.language}, {clip.apart}"].append(clip)
    return {label: Score.of(group) for label, group in groups.items()}


def _is_as_declared(clip: ClipResult) -> bool:
    """Return False for a prompted model's second transcript of a clip, which it makes with the prompt `auto`."""
    return clip.prompt != AUTO or clip.language == AUTO or clip.apart == UNKNOWN_LANGUAGE
