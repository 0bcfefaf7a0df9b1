"""Move the user's files out of a stage's output folders, which DVC deletes before it runs or restores the stage."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dvc_data.hashfile.hash import hash_file

from nemo2onnx.pipeline.dvc.repository import open_to_read
from nemo2onnx.pipeline.guards.attempts import last_attempt
from nemo2onnx.pipeline.guards.set_aside import set_aside
from nemo2onnx.pipeline.workspace import STAGES, Workspace


def keep_all_strays(workspace: Workspace) -> None:
    """Keep the strays of every stage at once, since `dvc repro` has no hook just before it deletes an output."""
    with open_to_read(workspace) as repo:
        keep_strays(workspace, repo.index.stages)


def keep_strays(workspace: Workspace, stages: Iterable[Any]) -> None:
    """Move any file that these stages did not write from their outputs to `artifacts/kept/`."""
    for stage in stages:
        if stage.addressing.partition("@")[0] not in STAGES:
            continue
        # Outputs that DVC does not cache are single small files, which Git tracks.
        for out in (out for out in stage.outs if out.use_cache):
            for path in _strays(out, last_attempt(workspace, stage.addressing)):
                name = Path(os.path.relpath(path, stage.wdir))
                kept = set_aside(workspace, path, "kept", Path(*name.parts[1:]))
                print(f"{name} lay in the outputs of {stage.addressing}, which DVC replaces. It is now {kept}.")


def _strays(out: Any, attempt: range) -> list[Path]:
    root = Path(out.fs_path)
    listing = _listing(out)
    # Use ctime, because a copied or moved file can keep its old mtime.
    unknown = [
        path for path in _files(root) if path.lstat().st_ctime_ns not in attempt and not _is_saved(out, path, listing)
    ]
    if unknown and not listing and out.hash_info and not root.is_symlink():
        # The folder's listing was lost with DVC's cache, but its hash still covers every file that DVC sees.
        with suppress(OSError):
            if not out.changed_checksum():
                seen = set(map(Path, out.repo.dvcignore.find(out.fs, out.fs_path)))
                return [path for path in unknown if path not in seen]
    return unknown


def _files(path: Path) -> Iterator[Path]:
    """Yield all files and links under `path`, even those in `.dvcignore`, since DVC would delete them too."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _files(child)
    elif os.path.lexists(path):
        yield path


def _listing(out: Any) -> dict[Path, str]:
    """Return the MD5 of each of the output's files, as `dvc.lock` records it."""
    if not out.hash_info:
        return {}
    if not out.is_dir_checksum:
        return {Path(out.fs_path): out.hash_info.value}
    return {Path(out.fs_path, *parts): hashed.value for parts, _, hashed in out.get_obj() or ()}


def _is_saved(out: Any, path: Path, listing: dict[Path, str]) -> bool:
    """Return whether a stage wrote this very file, going by `dvc.lock` or by DVC's cache of earlier runs."""
    if not path.is_file():
        return False
    try:
        md5 = hash_file(str(path), out.fs, "md5", out.repo.state)[1].value
    except PermissionError, UnicodeError:  # No stage writes an unreadable file or a name that is not UTF-8.
        return False
    saved = Path(out.cache.oid_to_path(md5))
    return listing.get(path) == md5 or (saved.exists() and (path in listing or saved.samefile(path)))
