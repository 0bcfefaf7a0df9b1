"""The state of each build. This only reads: DVC's own status needs its locks and drops objects from its cache."""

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
    """`params` and `stamps` count in place of their files, which may be older."""
    graph, values, states = repo.index.graph, params.model_dump(mode="json"), {}
    stages, verdicts = {stage.addressing: stage for stage in graph}, dict[Any, bool]()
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
            verdicts |= {stage: _is_stale(stage, values, stamps) for stage in upstream - verdicts.keys()}
            states[key] = "built" if last and not any(verdicts[stage] for stage in upstream) else "out of date"
    return states


def is_up_to_date(stage: Any, values: Mapping[str, Any]) -> bool:
    """Say whether DVC would leave the stage alone. DVC's own answer takes a new parse of `params.yaml` each time."""
    is_whole = all(entry.exists for entry in (*stage.deps, *stage.outs)) and is_cached(stage)
    return is_whole and not stage.always_changed and not _is_stale(stage, values, {})


def is_cached(stage: Any) -> bool:
    return not any(out.use_cache and out.changed_cache() for out in stage.outs)


def _is_stale(stage: Any, values: Mapping[str, Any], stamps: Mapping[str, str]) -> bool:
    if stage.always_changed:
        return False
    return bool(
        stage.changed_stage()
        or any(_is_input_stale(dep, values, stamps) for dep in stage.deps)
        or any(map(_differs, stage.outs))
    )


def _is_input_stale(dep: Any, values: Mapping[str, Any], stamps: Mapping[str, str]) -> bool:
    path = Path(dep.def_path)
    if isinstance(dep, ParamsDependency):
        recorded = dep.hash_info.value or {}
        return any(_value(values, name) != recorded.get(name, ABSENT) for name in dep.params)
    if path.match("stamps/*") and path.name in stamps:
        return bool(hashlib.md5(stamps[path.name].encode(), usedforsecurity=False).hexdigest() != dep.hash_info.value)
    if not dep.exists:  # it may have been made anew on another machine
        outs = (out for maker in dep.repo.index.graph[dep.stage] for out in maker.outs)
        if any(out.fs_path == dep.fs_path and out.hash_info != dep.hash_info for out in outs):
            return True
    return _differs(dep)


def _differs(entry: Any) -> bool:
    """With a remote, a stage is not out of date just because its files have not been pulled."""
    return bool(entry.changed_checksum()) if entry.exists else not entry.repo.config["core"].get("remote")


def _value(values: Any, name: str) -> object:
    for part in name.split("."):
        values = values.get(part, ABSENT) if isinstance(values, dict) else ABSENT
    return values
