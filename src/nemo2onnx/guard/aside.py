"""Nothing is deleted to make room. It moves to a folder under `artifacts/` that no stage owns."""

import itertools
import os
import shutil
from pathlib import Path

from nemo2onnx.files import link_or_copy
from nemo2onnx.workspace import Workspace


def set_aside(workspace: Workspace, path: Path, folder: str, name: Path) -> str:
    """Move `path` to `artifacts/folder/name`, or to `name.2` and so on. Returns where, as the user would type it."""
    first = workspace.output(folder, *name.parent.parts) / name.name
    numbered = (first.with_name(f"{first.name}.{number}") for number in itertools.count(2))
    kept = next(itertools.filterfalse(os.path.lexists, itertools.chain([first], numbered)))
    if path.is_symlink() and path.is_file():  # moving a link into DVC's cache would keep nothing
        link_or_copy(path, kept)
        path.unlink()
    else:
        shutil.move(path, kept)
    return os.path.relpath(kept)
