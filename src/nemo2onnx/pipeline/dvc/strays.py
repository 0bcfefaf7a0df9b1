"""DVC deletes a stage's outputs, whole folders, before it runs or restores the stage. Others' files move out first."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from dvc.repo import Repo
from dvc_data.hashfile.hash import hash_file

from nemo2onnx.pipeline.guards.attempts import last_attempt
from nemo2onnx.pipeline.guards.set_aside import set_aside
from nemo2onnx.pipeline.workspace import STAGES, Workspace


def keep_all_strays(workspace: Workspace) -> None:
    """Do so for every stage at once: `dvc repro` lets nothing run just before it deletes a stage's outputs."""
    with Repo(str(workspace.root)) as repo:
        keep_strays(workspace, repo.index.stages)


def keep_strays(workspace: Workspace, stages: Iterable[Any]) -> None:
    """Move what these stages did not write from their outputs to `artifacts/kept/`."""
    for stage in stages:
        if stage.addressing.partition("@")[0] not in STAGES:
            continue
        # The others are single small files, which Git holds and merges.
        for out in (out for out in stage.outs if out.use_cache):
            for path in _strays(out, last_attempt(workspace, stage.addressing)):
                name = Path(os.path.relpath(path, stage.wdir))
                kept = set_aside(workspace, path, "kept", Path(*name.parts[1:]))
                print(f"{name} lay in the outputs of {stage.addressing}, which DVC replaces. It is now {kept}.")


def _strays(out: Any, attempt: range) -> list[Path]:
    root, listing = Path(out.fs_path), _listing(out)
    # Copying or moving a file can keep its time of modification, but not that of change.
    unknown = [
        path for path in _files(root) if path.lstat().st_ctime_ns not in attempt and not _is_saved(out, path, listing)
    ]
    if unknown and not listing and out.hash_info and not root.is_symlink():
        # The folder's listing went with DVC's cache, but its hash still vouches for every file that DVC sees.
        with suppress(OSError):
            if not out.changed_checksum():
                seen = set(map(Path, out.repo.dvcignore.find(out.fs, out.fs_path)))
                return [path for path in unknown if path not in seen]
    return unknown


def _files(path: Path) -> Iterator[Path]:
    """Links are not followed, and .dvcignore hides nothing: DVC would delete those files too."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from _files(child)
    elif os.path.lexists(path):
        yield path


def _listing(out: Any) -> dict[Path, str]:
    """The MD5 of each file, as `dvc.lock` has it."""
    if not out.hash_info:
        return {}
    if not out.is_dir_checksum:
        return {Path(out.fs_path): out.hash_info.value}
    return {Path(out.fs_path, *parts): hashed.value for parts, _, hashed in out.get_obj() or ()}


def _is_saved(out: Any, path: Path, listing: dict[Path, str]) -> bool:
    """Whether DVC took this very file from a stage: for `dvc.lock` as it is, or as it was before a merge."""
    if not path.is_file():
        return False
    try:
        md5 = hash_file(str(path), out.fs, "md5", out.repo.state)[1].value
    except PermissionError, UnicodeError:  # no stage writes such a file or such a name
        return False
    saved = Path(out.cache.oid_to_path(md5))
    return listing.get(path) == md5 or (saved.exists() and (path in listing or saved.samefile(path)))
