"""The builds of a workspace, a row each."""

from collections.abc import Mapping

from tabulate import tabulate

from nemo2onnx.config.settings import Params
from nemo2onnx.evaluate.results import Score, Summary
from nemo2onnx.files import read_json
from nemo2onnx.workspace import Workspace

COLUMNS = ("build", "state", "latency", "MB", "real-time factor", "WER", "float WER", "archive")


def build_table(workspace: Workspace, params: Params, states: Mapping[str, str]) -> str:
    rows = []
    for key, state in states.items():
        row = {"build": key, "state": state}
        if state == "built":
            row |= _figures(workspace, params, key)
        if key in params.packages and (archive := workspace.archive(params.packages[key].archive)).exists():
            row |= {"MB": f"{archive.stat().st_size / 1e6:.1f}", "archive": archive.name}
        rows.append(row)
    columns = [column for column in COLUMNS if any(column in row for row in rows)]
    return tabulate([[row.get(column) for column in columns] for row in rows], columns, disable_numparse=True)


def _figures(workspace: Workspace, params: Params, key: str) -> dict[str, str]:
    latency = params.variants[params.builds[key].variant].geometry.latency_ms
    speed = read_json(workspace.parity(key))["real_time_factor"]
    figures = {
        "latency": f"{latency} ms" if latency else "offline",
        "real-time factor": f"{speed:.3f}" + (" (slower than real time)" if speed > 1 else ""),
    }
    if (evaluation := workspace.artifact("evaluation", f"{key}.json")).exists():
        summary = Summary(**read_json(evaluation))
        figures["MB"] = f"{summary.megabytes:.1f} unpacked"  # unless it has an archive
        scores = {"WER": summary.scores.get("all"), "float WER": summary.float_score}
        figures |= {column: _rate(score) for column, score in scores.items() if score and score.units}
    return figures


def _rate(score: Score) -> str:
    remarks = [score.metric] * (score.metric != "WER") + ["against model labels"] * (score.measures == "agreement")
    return " ".join([f"{score.rate:.1%} ({score.errors}/{score.units})", *remarks])
