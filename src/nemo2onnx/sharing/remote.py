"""Take finished work from the DVC remote."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dvc.dependency import ParamsDependency
from dvc.exceptions import DownloadError
from dvc.repo.reproduce import plan_repro

from nemo2onnx.config.settings import Params
from nemo2onnx.errors import Unavailable, UserError, disk_full, is_disk_full, show_traceback
from nemo2onnx.guard.strays import keep_strays
from nemo2onnx.sharing.privacy import private_parts
from nemo2onnx.workspace import Workspace


def has_remote(config: Any) -> bool:
    return bool(config["core"].get("remote"))


def pull_finished_work(workspace: Workspace, repo: Any, targets: list[str]) -> None:
    """Everything on the way to `targets` that was made with today's code and settings, and is not here.

    `dvc repro --pull` loads the pipeline anew for each stage, and fails a stage whose outputs were never pushed.
    """
    if not has_remote(repo.config):
        return
    stages = plan_repro(repo.index.graph, [stage for stage in repo.index.stages if stage.addressing in targets])
    if absent := [stage for stage in stages if _is_absent(stage) and _is_current(stage)]:
        print(f"Pulling the outputs of {len(absent)} stages.", flush=True)
        try:
            pull_stages(workspace, repo, absent)
        except Unavailable:
            raise
        except UserError as error:
            show_traceback(error)
            print(f"{error}\nBuilding without it.", file=sys.stderr)


def pull_stages(workspace: Workspace, repo: Any, stages: list[Any]) -> None:
    """What the remote lacks, or has only a damaged copy of, is left out. Any other failure is raised, at the end."""
    lacking = [stage.addressing for stage in stages if not _is_cached(stage)]
    failures = _fetch(repo, lacking) if lacking else []
    if any(map(is_disk_full, failures)):
        raise disk_full()
    # Only these: DVC deletes an output that it fails to check out.
    if whole := list(filter(_is_cached, stages)):
        keep_strays(workspace, whole)
        repo.checkout([stage.addressing for stage in whole], force=True)
    if failures:
        # Without this package's pins, pip searches for many minutes.
        cause = " ".join(str(failures[0]).split()).replace("'dvc-s3'", "'nemo2onnx[s3]'")
        raise UserError(f"Cannot read the DVC remote {repo.config['core']['remote']}: {cause}") from failures[0]


def note_what_stays_home(repo: Any, params: Params) -> None:
    """`dvc push` says nothing of what it leaves out."""
    if not params.stages:
        print("This workspace's `dvc push` uploads your own speech and checkpoints until you run: nemo2onnx configure")
        return
    names = {"speech": "speech", "model": "checkpoint", "archive": "archives"}
    for key in params.checkpoints if has_remote(repo.config) else ():
        if parts := private_parts(params, key):
            listed = ", ".join(name for part, name in names.items() if part in parts)
            print(f"`dvc push` leaves these of {key} at home: {listed}. See `share` in conf/config.yaml.")


def _fetch(repo: Any, targets: list[str]) -> list[BaseException]:
    """Returns what went wrong, other than that a file is not there."""
    with _logged_failures() as failures:
        try:
            with suppress(DownloadError):  # it holds only their count
                repo.fetch(targets, config={"remote": {repo.config["core"]["remote"]: {"verify": True}}})
        except Exception as error:  # each kind of storage has errors of its own
            failures.append(error)
    return failures


@contextmanager
def _logged_failures() -> Iterator[list[BaseException]]:
    """DVC gives the cause of a failed transfer only to its log, as a traceback for each file."""
    failures: list[BaseException] = []

    def note(record: logging.LogRecord) -> bool:
        if record.exc_info and (error := record.exc_info[1]) and not isinstance(error, FileNotFoundError):
            failures.append(error)
        return False

    for library in ("dvc_data", "dvc_objects"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    loggers = [logging.getLogger(name) for name in ("dvc_data.hashfile.transfer", "dvc_data.index.fetch")]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
        logger.addFilter(note)
    try:
        yield failures
    finally:
        for logger in loggers:
            logger.removeFilter(note)


def _is_cached(stage: Any) -> bool:
    return not any(out.use_cache and out.changed_cache() for out in stage.outs)


def _is_absent(stage: Any) -> bool:
    return any(out.use_cache and out.hash_info and (not out.exists or out.changed_cache()) for out in stage.outs)


def _is_current(stage: Any) -> bool:
    """Its other inputs cannot tell: they may be absent or old themselves."""
    given = (dep for dep in stage.deps if isinstance(dep, ParamsDependency) or Path(dep.def_path).match("stamps/*"))
    return not any(dep.status() for dep in given)
