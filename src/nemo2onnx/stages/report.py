"""Gather the builds on one page, and in one table for `dvc plots`."""

import csv
import io

from nemo2onnx.evaluate.report import render
from nemo2onnx.evaluate.results import Evaluation
from nemo2onnx.files import read_json, sha256_of, write_text
from nemo2onnx.runtime.bundle import MANIFEST
from nemo2onnx.stages.context import Context

COLUMNS = ("precision", "latency_ms", "real_time_factor", "live_streams", "megabytes", "peak_megabytes")


def run(context: Context) -> None:
    workspace = context.workspace
    gates = {key: read_json(workspace.parity(key)) for key in context.params.builds if _is_current(context, key)}
    evaluations = {}
    for key, report in gates.items():
        path = workspace.artifact("evaluation", f"{key}.clips.json")
        # Not the figures of an earlier bundle, or of one that fails now.
        if report["passed"] and path.exists() and (details := read_json(path))["files"] == report["files"]:
            evaluations[key] = Evaluation(**details["evaluation"])
    write_text(workspace.artifact("report.html"), render(evaluations, gates, context.params.profile))

    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["build", "error_rate", *COLUMNS, "measures"])
    for key, evaluation in evaluations.items():
        score = evaluation.summary.scores.get("all")
        figures = (getattr(evaluation.summary, column) for column in COLUMNS)
        writer.writerow([key, score and score.rate, *figures, score and score.measures])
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
