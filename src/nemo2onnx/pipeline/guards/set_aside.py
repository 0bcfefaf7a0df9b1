"""Move a file that is in a build's way to a folder under `artifacts/` that no stage owns, instead of deleting it."""

import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from nemo2onnx.core.files import ensure_folder, link_or_copy
from nemo2onnx.pipeline.workspace import Workspace


def set_aside(workspace: Workspace, path: Path, folder: str, name: Path) -> str:
    """Move `path` to `artifacts/folder/name`, or to `name.2` and so on. Return its new relative path."""
    place = workspace.artifact(folder)
    for part in name.parent.parts:  # A file or link that was set aside earlier may have taken a folder's name.
        place = next(p for p in _numbered(place / part) if not p.is_symlink() and not p.is_file())
    kept = next(itertools.filterfalse(os.path.lexists, _numbered(ensure_folder(place) / name.name)))
    if path.is_symlink() and path.is_file():  # A plain move would keep only a symlink into DVC's cache.
        link_or_copy(path, kept)
        path.unlink()
    else:
        shutil.move(path, kept)
    return os.path.relpath(kept)


def _numbered(first: Path) -> Iterator[Path]:
    return itertools.chain([first], (first.with_name(f"{first.name}.{number}") for number in itertools.count(2)))
