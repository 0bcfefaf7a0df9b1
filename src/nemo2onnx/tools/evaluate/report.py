"""Write one self-contained HTML page that compares builds."""

import hashlib
import math
import os
import platform
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import jinja2
from kaldialign import align

from nemo2onnx.speech.words import scored_words
from nemo2onnx.tools.evaluate.results import ALL, UNKNOWN_LANGUAGE, ClipResult, Evaluation, Speed, Summary, printable

PAGE = jinja2.Environment(
    loader=jinja2.PackageLoader("nemo2onnx.tools.evaluate", "data"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
WORST_CLIPS = 5
GAP = "\0"
SHOWN_WORDS = 200  # A longer clip is cut, because the memory to align it grows with the square of its length.
CONTEXT_WORDS = 10  # A clip that is cut starts this many words before its first error.
ELISION = ("\u2026", "\u2026")
TITLE = b"<title>nemo2onnx report</title>"
SEAL = '<meta name="generator" content="nemo2onnx {}">'  # It holds the page's checksum, which reveals any edit.


@dataclass(frozen=True)
class Point:
    x: float  # All four coordinates run from 0 to 1.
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


def render(
    evaluations: Mapping[str, Evaluation],
    speeds: Mapping[str, Speed],
    gates: Mapping[str, Any],
    profile: str | None,
    failures: Sequence[str] = (),
) -> str:
    """Return the page. Every mapping is keyed by build.

    `gates` holds the parity reports, including those of builds that failed and so were not evaluated.
    """
    order = sorted(
        evaluations.items(), key=lambda item: (item[1].summary.checkpoint, item[1].summary.latency_ms or math.inf)
    )
    summaries = {key: evaluation.summary for key, evaluation in order}
    errors = {
        key: (100 * score.rate, 100 * (score.low or 0), 100 * (score.high or 0))
        for key, summary in summaries.items()
        if (score := summary.scores.get(ALL)) and score.rate is not None
    }
    factors = {
        key: (speeds[key].real_time_factor, speeds[key].real_time_factor_low, speeds[key].real_time_factor_high)
        for key in summaries
    }
    is_agreement = any(score.measures == "agreement" for s in summaries.values() for score in s.scores.values())
    metrics = {name for key in errors for name in summaries[key].scores[ALL].metric.split(" and ")}
    rate = "Disagreement" if is_agreement else " and ".join(sorted(metrics, reverse=True))
    titled = {f"{rate}, %, with its 95% interval": errors, "Real-time factor, with its range": factors}
    charts = [_chart(title, values, summaries) for title, values in titled.items() if values]
    worst = {
        key: [(clip, differences(clip)) for clip in clips]
        for key, evaluation in order
        if (clips := _worst(evaluation.clips))
    }
    page = PAGE.get_template("report.html.jinja").render(
        summaries=summaries,
        speeds=speeds,
        failures=list(failures),
        bad_rows=list(dict.fromkeys(row for _, evaluation in order for row in evaluation.bad_rows)),
        damaged_rows=list(dict.fromkeys(row for _, evaluation in order for row in evaluation.damaged_rows)),
        doubtful_rows=list(dict.fromkeys(row for _, evaluation in order for row in evaluation.doubtful_rows)),
        has_rows_apart=any(clip.apart == UNKNOWN_LANGUAGE for _, evaluation in order for clip in evaluation.clips),
        seal=SEAL.format(""),
        series=list(dict.fromkeys(map(_series, summaries.values()))),
        is_agreement=is_agreement,
        charts=charts,
        worst=worst,
        gates=gates,
        profile=profile,
        machine=f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
    )
    page = printable(page)
    return page.replace(SEAL.format(""), SEAL.format(hashlib.sha256(page.encode()).hexdigest()), 1)


def is_report(path: Path) -> bool:
    """Return whether the file is a report that nobody has edited.

    Version 0.2.1 wrote no seal, so its reports are recognised by their first lines alone.
    """
    with path.open("rb") as file:
        if TITLE not in (head := file.read(1024)):
            return False
        if not (seal := re.search(SEAL.format("(.*?)").encode(), head)):
            return head.lstrip().startswith(b"<!doctype html>") and b"style-src 'unsafe-inline'\">\n" + TITLE in head
        unsealed = head.replace(seal[0], SEAL.format("").encode(), 1) + file.read()
    return hashlib.sha256(unsealed).hexdigest().encode() == seal[1]


def _series(summary: Summary) -> str:
    return f"{summary.checkpoint} {summary.precision}" + (" cached" if summary.mode == "cached" else "")


def _worst(clips: list[ClipResult]) -> list[ClipResult]:
    wrong = (clip for clip in clips if clip.errors and not clip.apart)
    return sorted(wrong, key=lambda clip: (-clip.errors / max(clip.units, 1), -clip.errors))[:WORST_CLIPS]


def differences(clip: ClipResult) -> list[tuple[str, str]]:
    """Return pairs of an expected and a heard word, either of which may be empty. A long clip is cut short."""
    wanted, found = scored_words(clip.expected, clip.heard, clip.language)
    first = 0
    if max(len(wanted), len(found)) > SHOWN_WORDS:
        alike = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(wanted, found, strict=False)))
        first = max(0, alike - CONTEXT_WORDS)
    # More is aligned than is shown, as the cut makes false differences at the end.
    pairs = align(wanted[first:][: 3 * SHOWN_WORDS], found[first:][: 3 * SHOWN_WORDS], GAP)
    shown = [(expected.strip(GAP), heard.strip(GAP)) for expected, heard in pairs[:SHOWN_WORDS]]
    return [ELISION] * bool(first) + shown + [ELISION] * (len(pairs) > SHOWN_WORDS)


def _chart(title: str, values: Mapping[str, tuple[float, ...]], all_summaries: Mapping[str, Summary]) -> Chart:
    """Lay out one chart. Latencies are evenly spaced with offline last, and the series stand side by side at each."""
    summaries = {key: all_summaries[key] for key in values}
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
