"""The builds of a workspace, a row each."""

from collections.abc import Mapping

from tabulate import tabulate

from nemo2onnx.config.settings import Params
from nemo2onnx.files import read_json
from nemo2onnx.workspace import Workspace


def build_row(workspace: Workspace, params: Params, key: str) -> dict[str, object]:
    build, path = params.builds[key], workspace.parity(key)
    archive, parity = workspace.archive(build.archive), read_json(path) if path.exists() else {}
    return {
        "build": key,
        "latency_ms": params.variants[build.variant].geometry.latency_ms or None,
        "real_time_factor": parity.get("real_time_factor"),
        "megabytes": round(archive.stat().st_size / 1e6, 1) if archive.exists() else None,
        "archive": archive.name,
    }


def build_table(workspace: Workspace, params: Params, states: Mapping[str, str]) -> str:
    rows = []
    for key, state in states.items():
        row = build_row(workspace, params, key) if key in params.builds else {}
        speed = row.get("real_time_factor")
        flag = " (slower than real time)" if isinstance(speed, float) and speed > 1 else ""
        rows.append([key, state, speed and f"{speed:.3f}{flag}", row.get("megabytes"), row.get("archive")])
    return tabulate(rows, ["build", "state", "real-time factor", "MB", "archive"], disable_numparse=True)
