"""Drive DVC from the commands."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import networkx
from dvc.exceptions import DvcException
from dvc.repo import Repo

from nemo2onnx.config.settings import Params
from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json
from nemo2onnx.workspace import Workspace


@contextmanager
def open_pipeline(workspace: Workspace) -> Iterator[Any]:
    # Stages call `python`, which must be this one even when its environment is not activated.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    logging.getLogger("dvc").setLevel(logging.ERROR)
    try:
        with chdir(workspace.root), Repo(str(workspace.root)) as repo:
            yield repo
    except DvcException as error:
        raise UserError(" ".join(str(error).split())) from error


def build_states(repo: Any, workspace: Workspace, params: Params) -> dict[str, str]:
    changed = set(repo.status()) - {"configure"}  # which always counts as changed
    states = {}
    for stage in repo.index.stages:
        kind, _, key = stage.addressing.partition("@")
        if kind == "package":
            upstream = {stage.addressing, *(s.addressing for s in networkx.descendants(repo.index.graph, stage))}
            states[key] = _state(workspace, params, key, is_stale=bool(upstream & changed))
    return states


def _state(workspace: Workspace, params: Params, key: str, is_stale: bool) -> str:
    if workspace.archive(params.builds[key].archive).exists():
        return "out of date" if is_stale else "built"
    if workspace.parity(key).exists() and (diagnosis := read_json(workspace.parity(key)).get("diagnosis")):
        return f"failed: {diagnosis['check']}"
    return "not built"
