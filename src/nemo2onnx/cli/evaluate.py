"""`nemo2onnx evaluate`: measure the error rates and speed of bundles on a manifest."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from tabulate import tabulate

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError, show_traceback
from nemo2onnx.core.files import check_output, json_text, write_output
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.speech.audio import first_seconds
from nemo2onnx.speech.nemo_manifest import BadRow, Row, read_manifest
from nemo2onnx.tools.evaluate.measure import evaluate, evaluate_heard
from nemo2onnx.tools.evaluate.on_ray import hear_on_ray
from nemo2onnx.tools.evaluate.own_process import in_own_process
from nemo2onnx.tools.evaluate.report import is_report, render
from nemo2onnx.tools.evaluate.results import Evaluation, Speed, Summary, printable
from nemo2onnx.tools.evaluate.speed import CLIP_SECONDS, race

KIND_REMARKS = {
    "standin": "a stand-in, so these are not a real model's figures",
    "twin": "a twin, so it has no error rate",
}
ROUNDS = 9
ROWS_TO_CHOOSE_FROM = 20


def run(manifest: Path, bundles: list[Path], as_json: bool, report: Path | None, threads: int, ray: str | None) -> None:
    if report:
        if report.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"--report writes a web page, so its name must end in .html, not {report}.")
        check_output(report, is_report)
    bad_rows: list[BadRow] = []
    rows = read_manifest(manifest, bad_rows.append)
    opened = _open_bundles(bundles)
    evaluations, failures = _evaluate_each(opened, rows, manifest, threads, ray)
    for evaluation in evaluations.values():
        evaluation.bad_rows[:0] = [printable(f"line {error.line}: {error.cause}") for error in bad_rows]
    errors = [*failures, *_rows_not_counted(manifest, list(evaluations.values()))]
    if evaluations:
        speeds = race({key: opened[key].folder for key in evaluations}, _speech_to_time(rows), threads, ROUNDS)
        if as_json:
            records = {key: one.model_dump() for key, one in evaluations.items()}
            for key, record in records.items():
                record["summary"] |= speeds[key].model_dump()
            print(json_text(records), end="", flush=True)
        else:
            print(*(_describe(key, one.summary, speeds[key]) for key, one in evaluations.items()), sep="\n", flush=True)
        for row in dict.fromkeys(row for evaluation in evaluations.values() for row in evaluation.doubtful_rows):
            print(printable(f"warning: {manifest}, {row}"), file=sys.stderr)
        if report:
            try:
                write_output(report, render(evaluations, speeds, {}, None, failures), is_report)
            except UserError as error:
                errors.append(str(error))
    if errors:
        sys.exit("\n".join(f"error: {line}" for line in errors))


def _open_bundles(paths: list[Path]) -> dict[str, Bundle]:
    """Open the bundles. Each is keyed by its name, or by its path if that name is taken."""
    opened: dict[str, Bundle] = {}
    for number, path in enumerate(paths, start=1):
        keys = ((bundle := Bundle.open(path)).name, printable(str(path)), printable(f"{path} ({number})"))
        opened[next(key for key in keys if key not in opened)] = bundle
    return opened


def _evaluate_each(
    bundles: dict[str, Bundle], rows: list[Row], manifest: Path, threads: int, ray: str | None
) -> tuple[dict[str, Evaluation], list[str]]:
    """Return each bundle's evaluation, and a message for each bundle that failed. A failure stops no other."""
    evaluations = {}
    failures = []
    heard = hear_on_ray(ray, [bundle.folder for bundle in bundles.values()], rows, threads) if ray else None
    for index, (key, bundle) in enumerate(bundles.items()):
        measure = partial(evaluate_heard, heard=heard[index]) if heard else partial(evaluate, rows=rows)
        try:
            evaluations[key] = in_own_process(partial(measure, bundle.folder, speech=manifest.name, threads=threads))
        except UserError as error:
            show_traceback(error)
            failures.append(f"{key} was not evaluated. {error}")
    return evaluations, failures


def _rows_not_counted(manifest: Path, evaluations: list[Evaluation]) -> Iterator[str]:
    left_out = dict.fromkeys(row for evaluation in evaluations for row in evaluation.bad_rows)
    apart = dict.fromkeys(row for evaluation in evaluations for row in evaluation.damaged_rows)
    yield from (f"{manifest}, {row}" for row in (*left_out, *apart))
    if left_out or apart:
        yield f"Those rows are not in the totals: {len(left_out)} left out, and {len(apart)} scored apart as damaged."


def _speech_to_time(rows: list[Row]) -> Floats:
    """Return the speech to time the bundles on: the start of the longest of the first readable rows."""

    def starts() -> Iterator[Floats]:
        for row in rows:
            with suppress(UserError):
                yield np.concatenate(list(first_seconds(row.packets(lambda fault: None), CLIP_SECONDS)))

    if (longest := max(islice(starts(), ROWS_TO_CHOOSE_FROM), key=len, default=None)) is None:
        raise UserError("None of the recordings can be read any longer, so the bundles cannot be timed.")
    return longest


def _describe(key: str, summary: Summary, speed: Speed) -> str:
    rows = [(f"{s.name}, {label}", f"{s}, {s.errors} of {s.units}") for label, s in summary.scores.items()]
    rows += [
        ("speech", f"{summary.speech_seconds:.0f} s"),
        ("real-time factor", f"{speed.factor_text()} in {speed.rounds} rounds"),
        ("step", f"{speed.step_ms_median:.1f} ms at the median, {speed.step_ms_p95:.1f} at the 95th percentile"),
        ("peak memory", f"{summary.peak_megabytes:.0f} MB"),
    ]
    if summary.end_of_utterance_missed is not None:
        delay = "never" if summary.end_of_utterance_ms is None else f"{summary.end_of_utterance_ms:.0f} ms after speech"
        rows.append(("end of utterance", f"{delay}, missed {summary.end_of_utterance_missed} times"))
    if speed.live_streams is not None:
        rows.append(("live streams", f"{speed.streams_text()} on this machine"))
    if any(score.measures == "agreement" for score in summary.scores.values()):
        rows.append(("transcripts", "model-labelled, so the figures favour the models that wrote them"))
    remark = f" ({KIND_REMARKS[summary.kind]})" if summary.kind in KIND_REMARKS else ""
    return f"{key}{remark}\n{tabulate(rows, tablefmt='plain')}\n"
