"""Repair damage to DVC's cache and lock files. Damaged files are moved to `artifacts/damaged/`."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from dvc.repo import Repo
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc_data.hashfile.hash import hash_file
from voluptuous import Invalid

from nemo2onnx.core.errors import UserError
from nemo2onnx.pipeline.guards.set_aside import set_aside
from nemo2onnx.pipeline.workspace import KEPT_FOLDERS, Workspace

CONFLICTED = (
    "dvc.lock has merge conflicts. Merge it stage by stage with:\n"
    "git config merge.nemo2onnx.driver 'nemo2onnx merge-lock %O %A %B' && git checkout --merge dvc.lock"
)


def drop_damaged_objects(workspace: Workspace) -> None:
    """Remove the objects in DVC's cache that no longer match their hash, and set aside the outputs linked to them.

    Editing an output also edits the cached object that it is linked to. DVC would trust that object if it is read-only,
    and delete it if it is writable, so call this before any other use of the cache. It is quick, as DVC remembers the
    hashes of files that have not been written to.
    """
    with Repo(str(workspace.root)) as repo:
        cache = repo.cache.local
        paths = {Path(cache.oid_to_path(oid)): oid for oid in cache.all()}
        found = {path: str(hash_file(str(path), cache.fs, "md5", repo.state)[1].value) for path in paths}
    damaged = [path for path, oid in paths.items() if found[path].removesuffix(".dir") != oid.removesuffix(".dir")]
    for path in damaged:
        outputs = sorted(file for file in workspace.artifact().rglob("*") if file.is_file() and file.samefile(path))
        for output in outputs:
            if output.relative_to(workspace.artifact()).parts[0] not in KEPT_FOLDERS:
                _set_aside(workspace, output, output.relative_to(workspace.artifact()), "was changed outside its stage")
        if not outputs:
            print(f"Dropped a damaged object from DVC's cache: {paths[path]}")
        path.unlink()


def recover_from_kill(workspace: Workspace, repo: Any) -> None:
    """Clear DVC's `rwlock` file and a damaged `dvc.lock`. A kill or a full disk can leave either half written."""
    # No other build is running, so every entry is stale. DVC would honour one whose process id has been reused.
    with repo.lock:
        Path(repo.tmp_dir, "rwlock").unlink(missing_ok=True)
    if is_lock_damaged(workspace):
        _set_aside(workspace, workspace.lock_file, Path("dvc.lock"), "is damaged")


def is_lock_damaged(workspace: Workspace) -> bool:
    """Return whether `dvc.lock` is unreadable. Merge conflicts raise an error, as both sides are worth keeping."""
    try:
        content = workspace.lock_file.read_bytes()
        COMPILED_LOCKFILE_SCHEMA(yaml.load(content, yaml.CSafeLoader))
    except FileNotFoundError:
        pass
    except yaml.YAMLError, Invalid:
        if re.search(rb"(?m)^(<{7}|={7}|>{7})", content):
            raise UserError(CONFLICTED) from None
        return True
    return False


def _set_aside(workspace: Workspace, path: Path, name: Path, reason: str) -> None:
    kept = set_aside(workspace, path, "damaged", name)
    print(f"{os.path.relpath(path)} {reason}, and will be made anew. It is kept as {kept}.")
