"""The builds of a workspace, a row each."""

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
    """Close a command that builds: print its table and where its results are, and raise any failure."""
    print(f"\n{build_table(workspace, params, outcome.states)}\n")
    if outcome.has_report:
        print(f"Report: {os.path.relpath(workspace.report)}")
    if pack and len(outcome.built) == len(outcome.states) and params.packages.keys() & outcome.built:
        print(f"Archives and SHA256SUMS: {os.path.relpath(workspace.release)}")
    outcome.raise_any_failure()


def build_table(workspace: Workspace, params: Params, states: Mapping[str, str]) -> str:
    rows = []
    # Only the report's race times builds in turns. Figures taken at different times would not compare.
    speeds = read_json(workspace.speeds) if workspace.speeds.exists() else {}
    for key, state in states.items():
        row = {"build": key, "state": state}
        if state == "built":
            row |= _figures(workspace, params, key, speeds.get(key))
        if key in params.packages and (archive := workspace.archive(params.packages[key].archive)).exists():
            row |= {"MB": f"{archive.stat().st_size / 1e6:.1f}", "archive": archive.name}
        rows.append(row)
    headers = {column: column for column in COLUMNS if any(column in row for row in rows)}
    if len(metrics := {row["metric"] for row in rows if "metric" in row}) == 1:  # then the headers can name it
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
        figures["MB"] = f"{summary.megabytes:.1f} unpacked"  # unless it has an archive
        scores = {RATE: summary.scores.get(ALL), f"float {RATE}": summary.float_score}
        figures |= {column: _rate(score) for column, score in scores.items() if score and score.units}
        if (total := scores[RATE]) and total.units:
            figures["metric"] = total.metric
    return figures


def _rate(score: Score) -> str:
    return f"{score.rate:.1%} ({score.errors}/{score.units})" + " against model labels" * (
        score.measures == "agreement"
    )
