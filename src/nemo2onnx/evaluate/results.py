"""What an evaluation finds."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
from pydantic import BaseModel

from nemo2onnx.languages import AUTO
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words

Measure: TypeAlias = Literal["accuracy", "agreement"]
RESAMPLES = 2000
BY_CHARACTER = ("ja", "ko", "zh", "th", "lo", "my", "km")


class ClipResult(BaseModel):
    name: str
    language: str
    prompt: str | None  # None for a model without prompts
    expected: str
    heard: str
    errors: int
    units: int  # words, or characters where the script has no spaces
    model_labelled: bool = False  # a model wrote `expected`

    @classmethod
    def of(cls, clip: Clip, heard: str, prompt: str | None = None) -> "ClipResult":
        return cls(
            name=clip.name,
            language=clip.language,
            prompt=prompt,
            expected=clip.text,
            heard=heard,
            errors=word_errors(clip.text, heard, clip.language),
            units=len(words(clip.text, clip.language)),
            model_labelled=clip.model_labelled,
        )


class Score(BaseModel):
    metric: str
    measures: Measure = "accuracy"  # agreement, if a model wrote any of the transcripts
    rate: float | None  # None where the transcripts hold no word
    low: float | None
    high: float | None
    errors: int
    units: int

    @classmethod
    def of(cls, clips: Sequence[ClipResult]) -> "Score":
        """The 95% interval resamples whole clips, whose errors come in clusters."""
        counts = np.array([(clip.errors, clip.units) for clip in clips])
        errors, units = counts.sum(axis=0).tolist()
        metrics = {"CER" if clip.language[:2].lower() in BY_CHARACTER else "WER" for clip in clips}
        metric = metrics.pop() if len(metrics) == 1 else "WER and CER"
        measures: Measure = "agreement" if any(clip.model_labelled for clip in clips) else "accuracy"
        if not units:
            return cls(metric=metric, measures=measures, rate=None, low=None, high=None, errors=errors, units=0)
        random = np.random.default_rng(0)
        draws = np.array([counts[random.integers(0, len(counts), len(counts))].sum(axis=0) for _ in range(RESAMPLES)])
        low, high = np.percentile(draws[:, 0] / np.maximum(draws[:, 1], 1), [2.5, 97.5])
        # Resampling finds no spread in few clips or few errors, so it is never narrower than Wilson's interval.
        share, spread = min(errors / units, 1), 1.96**2 / units
        reach = np.sqrt(spread * share * (1 - share) + spread**2 / 4)
        low, high = (
            min(low, max(0, (share + spread / 2 - reach) / (1 + spread))),
            max(high, (share + spread / 2 + reach) / (1 + spread)),
        )
        return cls(
            metric=metric, measures=measures, rate=errors / units, low=low, high=high, errors=errors, units=units
        )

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
    # "all" and each language; for a prompted model, each of those again with ", auto". Empty for a twin.
    scores: dict[str, Score]
    float_score: Score | None = None  # "all" for the float model on the same clips; only a build's evaluation has it
    threads: int
    real_time_factor: float
    step_ms_median: float
    step_ms_p95: float
    end_of_utterance_ms: float | None
    end_of_utterance_missed: int | None
    live_streams: int | None
    peak_megabytes: float


class Evaluation(BaseModel):
    summary: Summary
    clips: list[ClipResult]
    bad_rows: list[str]


def scores(clips: list[ClipResult]) -> dict[str, Score]:
    given = [clip for clip in clips if clip.prompt != AUTO or clip.language == AUTO]
    automatic = [clip for clip in clips if clip.prompt == AUTO] if len(given) < len(clips) else []
    found = {}
    for suffix, group in (("", given), (f", {AUTO}", automatic)):
        languages = sorted({clip.language for clip in group})
        if group:
            found[f"all{suffix}"] = Score.of(group)
        for language in languages if len(languages) > 1 else ():
            label = "unspecified" if language == AUTO else language
            found[f"{label}{suffix}"] = Score.of([clip for clip in group if clip.language == language])
    return found
