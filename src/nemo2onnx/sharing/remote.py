"""Take finished work from the DVC remote."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency
from dvc.exceptions import DownloadError
from dvc.fs import RemoteMissingDepsError
from dvc.repo import lock_repo
from dvc.repo.reproduce import plan_repro

from nemo2onnx.errors import UserError


def has_remote(config: Any) -> bool:
    return bool(config["core"].get("remote"))


def pull_finished_work(repo: Any, targets: list[str]) -> None:
    """Everything on the way to `targets` that was made with today's code and settings, and is not here.

    `dvc repro --pull` loads the pipeline anew for each stage, and fails a stage whose outputs were never pushed.
    """
    if not has_remote(repo.config):
        return
    stages = plan_repro(repo.index.graph, [stage for stage in repo.index.stages if stage.addressing in targets])
    if absent := [stage for stage in stages if _is_absent(stage) and _is_current(stage)]:
        print(f"Pulling the outputs of {len(absent)} stages.", flush=True)
        try:
            pull_stages(repo, absent)
        except UserError as error:
            print(f"{error}\nBuilding without it.", file=sys.stderr)


def pull_stages(repo: Any, stages: list[Any]) -> None:
    """What the remote lacks, or has only a damaged copy of, is left out."""
    name = repo.config["core"]["remote"]
    for library in ("dvc_data", "dvc_objects"):  # a traceback for each file that fails
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        with suppress(DownloadError):
            repo.fetch([stage.addressing for stage in stages], config={"remote": {name: {"verify": True}}})
    except RemoteMissingDepsError as error:
        package = "nemo2onnx[s3]" if error.protocol == "s3" else f"dvc-{error.protocol}"
        raise UserError(f"The DVC remote {name} needs a plug-in: pip install '{package}'") from error
    except Exception as error:  # each kind of storage has errors of its own
        raise UserError(f"Cannot read the DVC remote {name}: {' '.join(str(error).split())}") from error
    # Only these: DVC deletes an output that it fails to check out.
    if whole := [stage.addressing for stage in stages if not any(out.changed_cache() for out in _cached(stage))]:
        repo.checkout(whole, force=True)


def stale_stages(repo: Any) -> set[str]:
    """With a remote, a stage is not out of date just because its files have not been pulled."""
    with lock_repo(repo):
        graph, allow_missing = repo.index.graph, has_remote(repo.config)
        return {s.addressing for s in graph if not s.always_changed and s.changed(allow_missing, list(graph[s]))}


def _cached(stage: Any) -> list[Any]:
    return [out for out in stage.outs if out.use_cache]


def _is_absent(stage: Any) -> bool:
    return any(out.hash_info and (not out.exists or out.changed_cache()) for out in _cached(stage))


def _is_current(stage: Any) -> bool:
    """Its other inputs cannot tell: they may be absent or old themselves."""
    given = (dep for dep in stage.deps if isinstance(dep, ParamsDependency) or Path(dep.def_path).match("stamps/*"))
    return not any(dep.status() for dep in given)
