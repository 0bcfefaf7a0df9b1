"""Time the builds against one another, and write the HTML report and DVC's metrics and plots."""

import csv
import io

from nemo2onnx.core.files import ensure_folder, read_json, sha256_of, without_symlinks, write_json, write_text
from nemo2onnx.runtime.manifest import MANIFEST, Manifest
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.speech.shipped import SHIPPED
from nemo2onnx.stages.context import Context
from nemo2onnx.tools.evaluate.report import render
from nemo2onnx.tools.evaluate.results import ALL, Evaluation, Speed, Summary, bundle_digest
from nemo2onnx.tools.evaluate.speed import race

COLUMNS = ("precision", "latency_ms", "real_time_factor", "live_streams", "megabytes", "peak_megabytes")
SPREAD = ("real_time_factor_low", "real_time_factor_high")


def run(context: Context) -> None:
    workspace = context.workspace
    gates = {key: read_json(workspace.parity(key)) for key in context.params.builds if _is_current(context, key)}
    evaluations = {}
    for key, report in gates.items():
        path = workspace.evaluated_clips(key)
        # Skip an evaluation of an earlier bundle, or of one that now fails its gates.
        if report["passed"] and path.exists() and (details := read_json(path))["files"] == report["files"]:
            evaluations[key] = Evaluation(**details["evaluation"])
    bundles = {key: without_symlinks(workspace.bundle(key), context.scratch) for key in evaluations}
    # Time every build on the same shipped clip, since checkpoints may each have their own speech.
    speeds = race(bundles, read_audio(SHIPPED / "sample.flac"), threads=1)
    timed = {key: {**speed.model_dump(), "bundle": bundle_digest(gates[key])} for key, speed in speeds.items()}
    write_json(workspace.speeds, timed)
    write_text(workspace.report, render(evaluations, speeds, gates, context.params.profile))
    ensure_folder(workspace.metrics)
    for key, evaluation in evaluations.items():
        write_json(workspace.metrics / f"{key}.json", _headline_metrics(evaluation.summary, speeds[key]))

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["build", "error_rate", *COLUMNS, "measures", "metric", *SPREAD])
    for key, evaluation in evaluations.items():
        score = evaluation.summary.scores.get(ALL)
        figures = dict(evaluation.summary) | dict(speeds[key])
        rate, measures, metric = (score.rate, score.measures, score.metric) if score else (None, None, None)
        writer.writerow([key, rate, *map(figures.get, COLUMNS), measures, metric, *map(figures.get, SPREAD)])
    write_text(workspace.plot_table, table.getvalue())


def _is_current(context: Context, key: str) -> bool:
    """Return whether the build's results are of its current checkpoint and context. A failure can leave older ones."""
    workspace = context.workspace
    build = context.params.builds[key]
    file = workspace.bundle(key) / MANIFEST
    if not all(path.exists() for path in (workspace.parity(key), file, workspace.provenance(build.checkpoint))):
        return False
    if read_json(workspace.parity(key))["files"][MANIFEST] != sha256_of(file):
        return False
    manifest = Manifest.read(file, file.parent)
    return (
        manifest.source == context.provenance(build.checkpoint)
        and manifest.settings.context == context.params.variants[build.variant].context
    )


def _headline_metrics(summary: Summary, speed: Speed) -> dict[str, float]:
    """Return the few figures that DVC's own tables show. Each takes a column there, so the list must stay short."""
    score = summary.scores.get(ALL)
    figures = {
        "error_rate": score.rate if score else None,
        "float_error_rate": summary.float_score.rate if summary.float_score else None,
        "real_time_factor": speed.real_time_factor,
        "latency_ms": summary.latency_ms,
        "megabytes": summary.megabytes,
    }
    return {name: round(figure, 4) for name, figure in figures.items() if figure is not None}
