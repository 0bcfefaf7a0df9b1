"""Time the builds against one another, and gather them on one page, and in one table for `dvc plots`."""

import csv
import io

from nemo2onnx.evaluate.report import render
from nemo2onnx.evaluate.results import ALL, SPEEDS, Evaluation, bundle_digest
from nemo2onnx.evaluate.speed import race
from nemo2onnx.files import read_json, sha256_of, without_symlinks, write_json, write_text
from nemo2onnx.runtime.bundle import MANIFEST
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.speech.sources import SHIPPED
from nemo2onnx.stages.context import Context

COLUMNS = ("precision", "latency_ms", "real_time_factor", "live_streams", "megabytes", "peak_megabytes")
SPREAD = ("real_time_factor_low", "real_time_factor_high")


def run(context: Context) -> None:
    workspace = context.workspace
    gates = {key: read_json(workspace.parity(key)) for key in context.params.builds if _is_current(context, key)}
    evaluations = {}
    for key, report in gates.items():
        path = workspace.artifact("evaluation", f"{key}.clips.json")
        # Not the figures of an earlier bundle, or of one that fails now.
        if report["passed"] and path.exists() and (details := read_json(path))["files"] == report["files"]:
            evaluations[key] = Evaluation(**details["evaluation"])
    bundles = {key: without_symlinks(workspace.artifact("bundles", key), context.scratch) for key in evaluations}
    # Checkpoints may have speech of their own, and a race needs the same for all.
    speeds = race(bundles, read_audio(SHIPPED / "sample.flac"), threads=1)
    timed = {key: {**speed.model_dump(), "bundle": bundle_digest(gates[key])} for key, speed in speeds.items()}
    write_json(workspace.artifact(SPEEDS), timed)
    write_text(workspace.artifact("report.html"), render(evaluations, speeds, gates, context.params.profile))

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["build", "error_rate", *COLUMNS, "measures", "metric", *SPREAD])
    for key, evaluation in evaluations.items():
        score, figures = evaluation.summary.scores.get(ALL), dict(evaluation.summary) | dict(speeds[key])
        rate, measures, metric = (score.rate, score.measures, score.metric) if score else (None, None, None)
        writer.writerow([key, rate, *map(figures.get, COLUMNS), measures, metric, *map(figures.get, SPREAD)])
    write_text(workspace.artifact("builds.csv"), table.getvalue())


def _is_current(context: Context, key: str) -> bool:
    """After a failure upstream, a build's last results may be of another checkpoint or context."""
    workspace, build = context.workspace, context.params.builds[key]
    manifest, source = (
        workspace.artifact("bundles", key, MANIFEST),
        workspace.artifact("checkpoints", build.checkpoint, "source.json"),
    )
    if not all(path.exists() for path in (workspace.parity(key), manifest, source)):
        return False
    made = read_json(manifest)
    return bool(
        made["source"] == read_json(source)
        and tuple(made["settings"]["context"]) == context.params.variants[build.variant].context
        and read_json(workspace.parity(key))["files"][MANIFEST] == sha256_of(manifest)
    )
