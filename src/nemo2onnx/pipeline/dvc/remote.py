"""Take finished work from the DVC remote."""

import logging
import shutil
import sys
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency

from nemo2onnx.core.errors import Unavailable, UserError, disk_full, show_traceback
from nemo2onnx.core.files import ensure_folder
from nemo2onnx.pipeline.dvc.repository import has_remote
from nemo2onnx.pipeline.dvc.reproduce import stages_up_to
from nemo2onnx.pipeline.dvc.states import is_cached
from nemo2onnx.pipeline.dvc.strays import keep_strays
from nemo2onnx.pipeline.workspace import Workspace


def pull_finished_work(workspace: Workspace, repo: Any, targets: list[str]) -> None:
    """Fetch the missing outputs that `targets` need, if they were made with the current code and settings.

    `dvc repro --pull` will not do: it reloads the pipeline for each stage, and fails on outputs that were never pushed.
    """
    if not has_remote(workspace):
        return
    if absent := [s.addressing for s in stages_up_to(repo, targets) if _is_absent(s) and _is_current(s)]:
        print(f"Pulling the outputs of {len(absent)} stages.", flush=True)
        try:
            pull_stages(workspace, repo, absent)
        except Unavailable:
            raise
        except UserError as error:
            show_traceback(error)
            print(f"{error}\nBuilding without it.", file=sys.stderr)


def pull_stages(workspace: Workspace, repo: Any, names: list[str]) -> None:
    """Fetch and check out these stages' outputs. What the remote lacks, or has only a damaged copy of, is left out."""
    stages = [stage for stage in repo.index.stages if stage.addressing in names]
    try:
        if lacking := [stage for stage in stages if not is_cached(stage)]:
            _fetch(repo, lacking)
    finally:
        # DVC deletes an output that it fails to check out, so check out only stages that are fully cached.
        if cached := list(filter(is_cached, stages)):
            keep_strays(workspace, cached)
            repo.checkout([stage.addressing for stage in cached], force=True)


def _fetch(repo: Any, stages: list[Any]) -> None:
    remote = repo.config["core"]["remote"]
    size = sum(out.meta.size or 0 for stage in stages for out in stage.outs if out.use_cache and out.changed_cache())
    if size > shutil.disk_usage(ensure_folder(Path(repo.cache.local.path))).free:
        raise disk_full()
    for library in ("dvc_data", "dvc_objects"):  # They would warn of each file that was never pushed.
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        repo.fetch([stage.addressing for stage in stages], config={"remote": {remote: {"verify": True}}})
    except Exception as error:  # Each kind of storage has errors of its own.
        # Advise this package's extra. Without its pins, pip searches for many minutes.
        cause = " ".join(str(error).split()).replace("'dvc-s3'", "'nemo2onnx[s3]'")
        raise UserError(f"Cannot read the DVC remote {remote}: {cause}") from error


def _is_absent(stage: Any) -> bool:
    return any(out.use_cache and out.hash_info and (not out.exists or out.changed_cache()) for out in stage.outs)


def _is_current(stage: Any) -> bool:
    """Return whether the stage's params and stamps match `dvc.lock`. Its other inputs may not be pulled yet."""
    params_and_stamps = (
        dep for dep in stage.deps if isinstance(dep, ParamsDependency) or Path(dep.def_path).match("stamps/*")
    )
    return not any(dep.status() for dep in params_and_stamps)
