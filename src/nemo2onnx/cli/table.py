"""The builds of a workspace, a row each."""

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from nemo2onnx.config.settings import Params
from nemo2onnx.evaluate.results import ALL, SPEEDS, Score, Speed, Summary, bundle_digest
from nemo2onnx.files import read_json
from nemo2onnx.workspace import Workspace

RATE = "error rate"
COLUMNS = ("build", "state", "latency", "MB", "real-time factor", RATE, f"float {RATE}", "metric", "archive")


def build_table(workspace: Workspace, params: Params, states: Mapping[str, str]) -> str:
    rows = []
    # Only the report's race times builds in turns. Figures taken at different times would not compare.
    speeds = read_json(workspace.artifact(SPEEDS)) if workspace.artifact(SPEEDS).exists() else {}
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
    if (evaluation := workspace.artifact("evaluation", f"{key}.json")).exists():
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
