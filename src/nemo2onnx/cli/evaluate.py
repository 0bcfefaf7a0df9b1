"""`nemo2onnx evaluate`: error rates and speed of bundles on a manifest."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tabulate import tabulate

from nemo2onnx.errors import UserError
from nemo2onnx.evaluate.measure import evaluate, evaluate_heard
from nemo2onnx.evaluate.on_ray import hear_on_ray
from nemo2onnx.evaluate.report import render
from nemo2onnx.evaluate.results import Evaluation, Summary
from nemo2onnx.files import json_text, write_text
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.speech.manifest import read_manifest

KINDS = {"standin": "a stand-in, so these are not a real model's figures", "twin": "a twin, so it has no error rate"}


def run(manifest: Path, bundles: list[Path], as_json: bool, report: Path | None, threads: int, ray: str | None) -> None:
    rows, opened = read_manifest(manifest), [Bundle.open(path) for path in bundles]
    if report and report.suffix != ".html":
        raise UserError(f"--report writes a web page, so its name must end in .html, not {report}.")
    evaluations: dict[str, Evaluation] = {}
    heard = hear_on_ray(ray, bundles, rows, threads) if ray else None
    for index, (path, bundle) in enumerate(zip(bundles, opened, strict=True)):
        measure = partial(evaluate_heard, heard=heard[index]) if heard else partial(evaluate, rows=rows)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            evaluation = process.submit(measure, bundle.folder, speech=manifest.name, threads=threads).result()
        evaluations[str(path) if bundle.name in evaluations else bundle.name] = evaluation
        if not as_json:
            print(_describe(evaluation.summary), flush=True)
    if as_json:
        print(json_text({key: evaluation.model_dump() for key, evaluation in evaluations.items()}), end="")
    if report:
        write_text(report, render(evaluations, {}, None))
    if bad_rows := dict.fromkeys(row for evaluation in evaluations.values() for row in evaluation.bad_rows):
        sys.exit("\n".join(f"error: {manifest}, {row}" for row in bad_rows) + "\nThose rows are not in the figures.")


def _describe(summary: Summary) -> str:
    rows = [(f"{s.name}, {label}", f"{s}, {s.errors} of {s.units}") for label, s in summary.scores.items()]
    rows += [
        ("real-time factor", f"{summary.real_time_factor:.4f} on {summary.speech_seconds:.0f} s of speech"),
        ("step", f"{summary.step_ms_median:.1f} ms at the median, {summary.step_ms_p95:.1f} at the 95th percentile"),
        ("peak memory", f"{summary.peak_megabytes:.0f} MB"),
    ]
    if summary.end_of_utterance_missed is not None:
        delay = "never" if summary.end_of_utterance_ms is None else f"{summary.end_of_utterance_ms:.0f} ms after speech"
        rows.append(("end of utterance", f"{delay}, missed {summary.end_of_utterance_missed} times"))
    if summary.live_streams is not None:
        rows.append(("live streams", f"{summary.live_streams} on this machine"))
    if any(score.measures == "agreement" for score in summary.scores.values()):
        rows.append(("transcripts", "model-labelled, so the figures favour the models that wrote them"))
    remark = f" ({KINDS[summary.kind]})" if summary.kind in KINDS else ""
    return f"{summary.name}{remark}\n{tabulate(rows, tablefmt='plain')}\n"
