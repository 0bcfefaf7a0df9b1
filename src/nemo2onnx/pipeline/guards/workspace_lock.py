"""Allow only one build at a time in a workspace.

A build consists of a driver (`nemo2onnx` or `dvc`) and a process for each stage. The lock file names the driver, and
the running stage holds a lock on it. Both claims end with their process, so a killed build leaves nothing to clear.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Concatenate

import psutil

from nemo2onnx.core.errors import Unavailable
from nemo2onnx.pipeline.workspace import Workspace

LOCK_WAIT_SECONDS = 10  # This gives the stage of a killed build time to end.
BUSY = "Another build is using this workspace{}. Wait for it to end, or use a second workspace."
LOCK_FILE = ".dvc/tmp/nemo2onnx.lock"
SHELLS = {"sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh"}


def stage_driver(workspace: Workspace) -> psutil.Process:
    """Return the process that started this stage through DVC, or this process if it was started by hand.

    The driver is not recognised by its executable, as `python` and `python3` are separate files in some environments.
    """
    this = psutil.Process()
    drivers = []
    if "DVC_STAGE" in os.environ:
        path = workspace.root / LOCK_FILE
        shells = {*SHELLS, Path(os.environ.get("SHELL", "sh")).name}
        recorded_driver = path.read_text() if path.exists() else None
        for parent in this.parents():
            with suppress(psutil.Error):
                if _identity(parent) == recorded_driver:
                    return parent
                if parent.name() not in shells:
                    drivers.append(parent)
    return drivers[0] if drivers else this


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def owning_workspace[**Arguments](
    command: Callable[Concatenate[Workspace, Arguments], None],
) -> Callable[Arguments, None]:
    """Wrap `command` so that it gets the current workspace, and no other build can use that while it runs."""

    def run(*arguments: Arguments.args, **options: Arguments.kwargs) -> None:
        workspace = Workspace.find(Path.cwd())
        with claim_workspace(workspace):
            command(workspace, *arguments, **options)

    return run


@contextmanager
def claim_workspace(workspace: Workspace) -> Iterator[None]:
    """Name this process as the workspace's driver. The lock itself is left for its stages to take."""
    with locked(workspace, psutil.Process()) as path:
        pass
    try:
        yield
    finally:
        os.truncate(path, 0)


@contextmanager
def locked(workspace: Workspace, driver: psutil.Process) -> Iterator[Path]:
    """Hold the workspace's lock on behalf of `driver`, and yield the lock file. A forked process shares the lock."""
    workspace.refuse_unusable_path()
    path = workspace.root / LOCK_FILE
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        while not _try_lock(file.fileno()):
            _refuse_another_driver(path, driver)
            if time.monotonic() > deadline:
                raise Unavailable(BUSY.format(""))
            time.sleep(0.05)
        _refuse_another_driver(path, driver)
        path.write_text(_identity(driver))
        yield path


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _refuse_another_driver(path: Path, driver: psutil.Process) -> None:
    with suppress(ValueError, psutil.Error):  # The file names no driver, or one that has ended.
        identity = path.read_text()
        other = psutil.Process(int(identity.partition(" ")[0]))
        if other != driver and _identity(other) == identity and is_alive(other):
            raise Unavailable(BUSY.format(f" (process {other.pid})"))


def _identity(process: psutil.Process) -> str:
    return f"{process.pid} {process.create_time()}"  # The id alone is not enough, as ids are reused.
