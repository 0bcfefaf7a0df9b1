"""When each stage last ran. DVC records nothing of one that fails, so only this tells that what it left is its own."""

import os
from contextlib import suppress
from pathlib import Path

from nemo2onnx.pipeline.workspace import Workspace


def note_start(workspace: Workspace, stage: str) -> None:
    start, end = _marks(workspace, stage)
    start.parent.mkdir(parents=True, exist_ok=True)
    # The end is made now, while there is room for it, and long before any start.
    end.touch()
    os.utime(end, (0, 0))
    start.touch()


def note_end(workspace: Workspace, stage: str) -> None:
    _marks(workspace, stage)[1].touch()


def last_attempt(workspace: Workspace, stage: str) -> range:
    """In nanoseconds of the file system's own clock. It is empty if the end was not noted."""
    with suppress(FileNotFoundError):
        start, end = (mark.stat() for mark in _marks(workspace, stage))
        if start.st_ctime_ns == start.st_mtime_ns <= end.st_mtime_ns:  # or the workspace was copied since
            return range(start.st_ctime_ns, end.st_mtime_ns + 1)
    return range(0)


def _marks(workspace: Workspace, stage: str) -> tuple[Path, Path]:
    folder = workspace.root / ".dvc/tmp/attempts"
    return folder / f"{stage}.start", folder / f"{stage}.end"
