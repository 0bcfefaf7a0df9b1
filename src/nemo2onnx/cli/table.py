"""Print a workspace's builds as a table."""

import os
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from nemo2onnx.core.files import read_json
from nemo2onnx.core.settings import Params
from nemo2onnx.pipeline.building import Outcome
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.tools.evaluate.results import ALL, Score, Speed, Summary, bundle_digest

RATE = "error rate"
COLUMNS = ("build", "state", "latency", "MB", "real-time factor", RATE, f"float {RATE}", "metric", "archive")


def print_outcome(workspace: Workspace, params: Params, outcome: Outcome, pack: bool) -> None:
    """Print the table of builds and where their results are, and then raise any failure."""
    print(f"\n{build_table(workspace, params, outcome.states)}\n")
    if outcome.has_report:
        print(f"Report: {os.path.relpath(workspace.report)}")
    if pack and len(outcome.built) == len(outcome.states) and params.packages.keys() & outcome.built:
        print(f"Archives and SHA256SUMS: {os.path.relpath(workspace.release)}")
    outcome.raise_any_failure()


def build_table(workspace: Workspace, params: Params, states: Mapping[str, str]) -> str:
    rows = []
    # Use the report's timings, which were taken side by side. Timings from different moments do not compare.
    speeds = read_json(workspace.speeds) if workspace.speeds.exists() else {}
    for key, state in states.items():
        row = {"build": key, "state": state}
        if state == "built":
            row |= _figures(workspace, params, key, speeds.get(key))
        if key in params.packages and (archive := workspace.archive(params.packages[key].archive)).exists():
            row |= {"MB": f"{archive.stat().st_size / 1e6:.1f}", "archive": archive.name}
        rows.append(row)
    headers = {column: column for column in COLUMNS if any(column in row for row in rows)}
    # If all rows use one metric, name it in the headers.
    if len(metrics := {row["metric"] for row in rows if "metric" in row}) == 1:
        headers = {column: column.replace(RATE, min(metrics)) for column in headers if column != "metric"}
    cells = [[row.get(column) for column in headers] for row in rows]
    return tabulate(cells, list(headers.values()), disable_numparse=True)


def _figures(workspace: Workspace, params: Params, key: str, timed: dict[str, Any] | None) -> dict[str, str]:
    latency = params.variants[params.builds[key].variant].geometry.latency_ms
    figures = {"latency": f"{latency} ms" if latency else "offline"}
    if timed and timed["bundle"] == bundle_digest(read_json(workspace.parity(key))):
        speed = Speed(**timed)
        figures["real-time factor"] = speed.factor_text() + " slower than real time" * (speed.real_time_factor > 1)
    if (evaluation := workspace.evaluation(key)).exists():
        summary = Summary(**read_json(evaluation))
        figures["MB"] = f"{summary.megabytes:.1f} unpacked"  # The archive's size replaces this, if there is one.
        scores = {RATE: summary.scores.get(ALL), f"float {RATE}": summary.float_score}
        figures |= {column: _rate(score) for column, score in scores.items() if score and score.units}
        if (total := scores[RATE]) and total.units:
            figures["metric"] = total.metric
    return figures


def _rate(score: Score) -> str:
    note = " against model labels" if score.measures == "agreement" else ""
    return f"{score.rate:.1%} ({score.errors}/{score.units}){note}"
