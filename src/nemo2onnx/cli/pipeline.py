"""Drive DVC from the commands."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

import networkx
from dvc.exceptions import DvcException, ReproductionError
from dvc.repo import Repo

from nemo2onnx.cli.table import build_table
from nemo2onnx.config.settings import Params
from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json
from nemo2onnx.release.listing import refresh_listing
from nemo2onnx.stages.configure import OVERRIDES_VARIABLE
from nemo2onnx.workspace import Workspace


@contextmanager
def open_pipeline(workspace: Workspace, params: Params) -> Iterator[Any]:
    os.environ[OVERRIDES_VARIABLE] = json.dumps(params.overrides)
    # Stages call `python`, which must be this one even when its environment is not activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with chdir(workspace.root), Repo(str(workspace.root)) as repo:
            yield repo
    except DvcException as error:
        raise UserError(" ".join(str(error).split())) from error


def make(workspace: Workspace, params: Params, keys: list[str], pack: bool) -> None:
    """Reproduce these builds, carrying on past a failure, and close with the report and a table."""
    packed = {key for key in keys if pack and key in params.packages}
    with open_pipeline(workspace, params) as repo:
        with suppress(ReproductionError):  # each failure has been reported, and shows in the table
            targets = [*(f"package@{key}" for key in sorted(packed)), *(f"evaluate@{key}" for key in keys)]
            repo.reproduce(targets, on_error="keep-going")
        if has_report := all(workspace.artifact(folder).exists() for folder in ("parity", "evaluation")):
            repo.reproduce("report", single_item=True)  # of the builds that there are, without making the others
        refresh_listing(workspace, params)
        states = build_states(repo, workspace, params, {key: key in packed for key in keys})
    print(f"\n{build_table(workspace, params, states)}\n")
    if has_report:
        print(f"Report: {os.path.relpath(workspace.artifact('report.html'))}")
    if unbuilt := [key for key, state in states.items() if state != "built"]:
        raise UserError(f"{len(unbuilt)} of {len(states)} builds were not made. The causes are above.")
    if packed:
        print(f"Archives and SHA256SUMS: {os.path.relpath(workspace.artifact('release'))}")


def build_states(repo: Any, workspace: Workspace, params: Params, is_packed: dict[str, bool]) -> dict[str, str]:
    changed = set(repo.status()) - {"configure"}  # which always counts as changed
    stages, states = {stage.addressing: stage for stage in repo.index.stages}, {}
    for key, packed in is_packed.items():
        last = stages[f"{'package' if packed else 'evaluate'}@{key}"]
        result = (
            workspace.archive(params.builds[key].archive) if packed else workspace.artifact("evaluation", f"{key}.json")
        )
        diagnosis = workspace.parity(key).exists() and read_json(workspace.parity(key)).get("diagnosis")
        if diagnosis:
            states[key] = f"failed: {diagnosis['check']}"
        elif not result.exists():
            states[key] = "not built"
        else:
            upstream = {stage.addressing for stage in (last, *networkx.descendants(repo.index.graph, last))}
            states[key] = "out of date" if upstream & changed else "built"
    return states
