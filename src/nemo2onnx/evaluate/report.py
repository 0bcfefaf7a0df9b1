"""One self-contained HTML page that compares builds."""

import math
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
from kaldialign import align

from nemo2onnx.evaluate.results import ClipResult, Evaluation, Summary
from nemo2onnx.speech.words import scoring_language, words

PAGE = jinja2.Environment(
    loader=jinja2.PackageLoader("nemo2onnx.evaluate", "data"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
WORST_CLIPS = 5
GAP = "\0"


@dataclass(frozen=True)
class Point:
    x: float  # from 0 to 1
    y: float
    low: float
    high: float
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    series: dict[str, list[Point]]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]


def render(evaluations: Mapping[str, Evaluation], gates: Mapping[str, Any], profile: str | None) -> str:
    """Both maps are by build. `gates` holds parity reports, also of builds that failed and so were not evaluated."""
    order = sorted(
        evaluations.items(), key=lambda item: (item[1].summary.checkpoint, item[1].summary.latency_ms or math.inf)
    )
    summaries = {key: evaluation.summary for key, evaluation in order}
    errors = {
        key: (100 * score.rate, 100 * (score.low or 0), 100 * (score.high or 0))
        for key, summary in summaries.items()
        if (score := summary.scores.get("all")) and score.rate is not None
    }
    speeds = {key: (summary.real_time_factor,) * 3 for key, summary in summaries.items()}
    is_agreement = any(score.measures == "agreement" for s in summaries.values() for score in s.scores.values())
    rate = "Disagreement" if is_agreement else "Error rate"
    charts = [
        _chart(title, values, evaluations)
        for title, values in ((f"{rate}, %, with its 95% interval", errors), ("Real-time factor", speeds))
        if values
    ]
    worst = {
        key: [(clip, _differences(clip)) for clip in _worst(evaluation.clips)]
        for key, evaluation in order
        if any(clip.errors for clip in evaluation.clips)
    }
    return PAGE.get_template("report.html.jinja").render(
        summaries=summaries,
        series=list(dict.fromkeys(map(_series, summaries.values()))),
        is_agreement=is_agreement,
        charts=charts,
        worst=worst,
        gates=gates,
        profile=profile,
        machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    )


def _series(summary: Summary) -> str:
    return f"{summary.checkpoint} {summary.precision}" + (" cached" if summary.mode == "cached" else "")


def _worst(clips: list[ClipResult]) -> list[ClipResult]:
    wrong = (clip for clip in clips if clip.errors)
    return sorted(wrong, key=lambda clip: (-clip.errors / max(clip.units, 1), -clip.errors))[:WORST_CLIPS]


def _differences(clip: ClipResult) -> list[tuple[str, str]]:
    """Pairs of an expected word and a heard one. Either may be empty."""
    language = scoring_language(clip.expected, clip.language)
    pairs = align(words(clip.expected, language), words(clip.heard, language), GAP)
    return [(expected.strip(GAP), heard.strip(GAP)) for expected, heard in pairs]


def _chart(title: str, values: Mapping[str, tuple[float, ...]], evaluations: Mapping[str, Evaluation]) -> Chart:
    """Latencies take even steps in their order, with offline last. The series at one latency stand side by side."""
    summaries = {key: evaluations[key].summary for key in values}
    latencies = sorted({summary.latency_ms or math.inf for summary in summaries.values()})
    names = list(dict.fromkeys(map(_series, summaries.values())))
    largest = max(max(value) for value in values.values()) or 1
    magnitude = 10.0 ** math.floor(math.log10(largest / 4))
    tick = next(step * magnitude for step in (1, 2, 5, 10) if 4 * step * magnitude >= largest)
    series: dict[str, list[Point]] = {name: [] for name in names}
    for key, summary in summaries.items():
        name = _series(summary)
        place = latencies.index(summary.latency_ms or math.inf) + 0.2 + 0.6 * (names.index(name) + 0.5) / len(names)
        y, low, high = (value / (4 * tick) for value in values[key])
        series[name].append(Point(place / len(latencies), y, low, high, f"{key}: {values[key][0]:.3g}"))
    x_ticks = {"offline" if ms == math.inf else str(ms): (n + 0.5) / len(latencies) for n, ms in enumerate(latencies)}
    return Chart(title, series, x_ticks, {f"{n * tick:g}": n / 4 for n in range(5)})
