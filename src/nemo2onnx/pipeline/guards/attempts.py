"""Record when each stage last ran, to tell a failed stage's leftovers from the user's files. DVC records no failure."""

import os
from contextlib import suppress
from pathlib import Path

from nemo2onnx.pipeline.workspace import Workspace


def note_start(workspace: Workspace, stage: str) -> None:
    start, end = _marks(workspace, stage)
    start.parent.mkdir(parents=True, exist_ok=True)
    # Create the end mark now, as the disk may be full later. Its time of zero means that the stage has not ended.
    end.touch()
    os.utime(end, (0, 0))
    start.touch()


def note_end(workspace: Workspace, stage: str) -> None:
    _marks(workspace, stage)[1].touch()


def last_attempt(workspace: Workspace, stage: str) -> range:
    """Return when the stage last ran, in nanoseconds of the file system's clock. It is empty if no end was noted."""
    with suppress(FileNotFoundError):
        start, end = (mark.stat() for mark in _marks(workspace, stage))
        # In a copied workspace the start mark's two times differ, and the marks mean nothing.
        if start.st_ctime_ns == start.st_mtime_ns <= end.st_mtime_ns:
            return range(start.st_ctime_ns, end.st_mtime_ns + 1)
    return range(0)


def _marks(workspace: Workspace, stage: str) -> tuple[Path, Path]:
    folder = workspace.root / ".dvc/tmp/attempts"
    return folder / f"{stage}.start", folder / f"{stage}.end"
