"""Take finished work from the DVC remote."""

import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency
from dvc.exceptions import DownloadError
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
    if lacking := [stage.addressing for stage in stages if not _is_cached(stage)]:
        _fetch(repo, lacking)
    # Only these: DVC deletes an output that it fails to check out.
    if whole := [stage.addressing for stage in stages if _is_cached(stage)]:
        repo.checkout(whole, force=True)


def stale_stages(repo: Any) -> set[str]:
    """With a remote, a stage is not out of date just because its files have not been pulled."""
    with lock_repo(repo):
        graph, allow_missing = repo.index.graph, has_remote(repo.config)
        return {s.addressing for s in graph if not s.always_changed and s.changed(allow_missing, list(graph[s]))}


def _fetch(repo: Any, targets: list[str]) -> None:
    name = repo.config["core"]["remote"]
    for library in ("dvc_data", "dvc_objects"):  # a traceback for each file that fails
        logging.getLogger(library).setLevel(logging.CRITICAL)
    try:
        with suppress(DownloadError):
            repo.fetch(targets, config={"remote": {name: {"verify": True}}})
    except Exception as error:  # each kind of storage has errors of its own
        # Without this package's pins, pip searches for many minutes.
        cause = " ".join(str(error).split()).replace("'dvc-s3'", "'nemo2onnx[s3]'")
        raise UserError(f"Cannot read the DVC remote {name}: {cause}") from error


def _is_cached(stage: Any) -> bool:
    return not any(out.use_cache and out.changed_cache() for out in stage.outs)


def _is_absent(stage: Any) -> bool:
    return any(out.use_cache and out.hash_info and (not out.exists or out.changed_cache()) for out in stage.outs)


def _is_current(stage: Any) -> bool:
    """Its other inputs cannot tell: they may be absent or old themselves."""
    given = (dep for dep in stage.deps if isinstance(dep, ParamsDependency) or Path(dep.def_path).match("stamps/*"))
    return not any(dep.status() for dep in given)
