"""Work out the state of each build, changing nothing. DVC's own status takes its locks and can alter its cache."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import networkx
from dvc.dependency import ParamsDependency

from nemo2onnx.core.files import read_json
from nemo2onnx.core.settings import Params
from nemo2onnx.pipeline.workspace import Workspace

ABSENT = object()


def build_states(
    repo: Any, workspace: Workspace, params: Params, is_packed: Mapping[str, bool], stamps: Mapping[str, str]
) -> dict[str, str]:
    """Return the state of each build in `is_packed`. `params` and `stamps` stand in for their files on disk."""
    graph = repo.index.graph
    values = params.model_dump(mode="json")
    stages = {stage.addressing: stage for stage in graph}
    is_stale: dict[Any, bool] = {}
    states = {}
    for key, packed in is_packed.items():
        last = stages.get(f"{'package' if packed else 'evaluate'}@{key}")
        result = workspace.archive(params.builds[key].archive) if packed else workspace.evaluation(key)
        diagnosis = workspace.parity(key).exists() and read_json(workspace.parity(key)).get("diagnosis")
        if diagnosis:
            states[key] = f"failed: {diagnosis['check']}"
        elif not result.exists():
            states[key] = "not built"
        else:
            upstream = {last, *networkx.descendants(graph, last)} if last else set()
            is_stale |= {stage: _is_stale(stage, values, stamps) for stage in upstream - is_stale.keys()}
            states[key] = "built" if last and not any(is_stale[stage] for stage in upstream) else "out of date"
    return states


def is_up_to_date(stage: Any, values: Mapping[str, Any]) -> bool:
    """Return whether DVC would skip the stage. Asking DVC is slow, as it parses `params.yaml` anew each time."""
    try:
        has_all_files = all(entry.exists for entry in (*stage.deps, *stage.outs)) and is_cached(stage)
        return has_all_files and not stage.always_changed and not _is_stale(stage, values, {})
    except OSError, UnicodeError:  # A user's file in an output may be unreadable, or have a name that is not UTF-8.
        return False


def is_cached(stage: Any) -> bool:
    return not any(out.use_cache and out.changed_cache() for out in stage.outs)


def _is_stale(stage: Any, values: Mapping[str, Any], stamps: Mapping[str, str]) -> bool:
    if stage.always_changed:
        return False
    if stage.changed_stage() or any(_is_input_stale(dep, values, stamps) for dep in stage.deps):
        return True
    return any(map(_differs, stage.outs))


def _is_input_stale(dep: Any, values: Mapping[str, Any], stamps: Mapping[str, str]) -> bool:
    path = Path(dep.def_path)
    if isinstance(dep, ParamsDependency):
        recorded = dep.hash_info.value or {}
        return any(_value(values, name) != recorded.get(name, ABSENT) for name in dep.params)
    if path.match("stamps/*") and path.name in stamps:
        return bool(hashlib.md5(stamps[path.name].encode(), usedforsecurity=False).hexdigest() != dep.hash_info.value)
    if not dep.exists:  # The input is not here, but `dvc.lock` shows whether another machine has remade it.
        outs = (out for maker in dep.repo.index.graph[dep.stage] for out in maker.outs)
        if any(out.fs_path == dep.fs_path and out.hash_info != dep.hash_info for out in outs):
            return True
    return _differs(dep)


def _differs(entry: Any) -> bool:
    """Return whether an input or output differs from `dvc.lock`. A missing one does not, if there is a remote."""
    return bool(entry.changed_checksum()) if entry.exists else not entry.repo.config["core"].get("remote")


def _value(values: Any, name: str) -> object:
    for part in name.split("."):
        values = values.get(part, ABSENT) if isinstance(values, dict) else ABSENT
    return values
