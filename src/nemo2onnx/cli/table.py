"""The builds of a workspace, a row each."""

from collections.abc import Mapping

from tabulate import tabulate

from nemo2onnx.config.settings import Params
from nemo2onnx.files import read_json
from nemo2onnx.workspace import Workspace


def build_table(workspace: Workspace, params: Params, states: Mapping[str, str]) -> str:
    rows = []
    for key, state in states.items():
        row = {"build": key, "state": state}
        if state == "built":
            speed = read_json(workspace.parity(key))["real_time_factor"]
            row["real-time factor"] = f"{speed:.3f}" + (" (slower than real time)" if speed > 1 else "")
        if key in params.packages and (archive := workspace.archive(params.packages[key].archive)).exists():
            row |= {"MB": f"{archive.stat().st_size / 1e6:.1f}", "archive": archive.name}
        rows.append(row)
    columns = [
        column
        for column in ("build", "state", "real-time factor", "MB", "archive")
        if any(column in row for row in rows)
    ]
    return tabulate([[row.get(column) for column in columns] for row in rows], columns, disable_numparse=True)
