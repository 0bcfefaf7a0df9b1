"""File helpers that keep outputs stable and inputs untouched."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.errors import UserError


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_sha256(path: Path) -> str:
    """Return the SHA-256 of a text file without its carriage returns, because Git may rewrite line endings."""
    return hashlib.sha256(path.read_bytes().replace(b"\r", b"")).hexdigest()


def expand_home(path: str | Path) -> Path:
    """Expand a leading `~`. Unlike `Path.expanduser`, this accepts a `~name` that is no user's."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def link_or_copy(source: Path, destination: Path) -> None:
    """Hard-link or copy `source`. A symbolic link would not do: ONNX Runtime refuses one for external weights."""
    try:
        os.link(source.resolve(), destination)
    except OSError:  # The destination is on another file system, or on one without hard links.
        shutil.copyfile(source, destination)


def without_symlinks(folder: Path, scratch: Path) -> Path:
    """Return `folder`, or a copy in `scratch` if DVC's `cache.type` has filled it with symbolic links."""
    if not any(path.is_symlink() for path in folder.iterdir()):
        return folder
    return shutil.copytree(
        folder, scratch / folder.name, copy_function=lambda source, copy: link_or_copy(Path(source), Path(copy))
    )


def write_text(path: Path, text: str) -> None:
    """Replace `path` atomically. If it is a link into DVC's cache, the cached file stays untouched."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = temporary_path(path)
    try:
        partial.write_bytes(text.encode(errors="backslashreplace"))  # The text may quote a name that is not UTF-8.
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_output(path: Path, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Refuse to write to `path` if its folder is not writable, or if it exists and `is_ours` does not accept it."""
    if os.path.lexists(path) and not (is_ours and path.is_file() and not path.is_symlink() and is_ours(path)):
        cause = "exists already" + (", and nemo2onnx did not write it" if is_ours else "")
        raise UserError(f"{path} {cause}. Nothing is overwritten: choose another name, or move it away.")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"Cannot write {path}: {folder} is not a folder that you may write in.")


def write_output(path: Path, text: str, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Write a file that the user named. It is checked again, because it may have appeared during the work."""
    check_output(path, is_ours)
    write_text(path, text)


def temporary_path(path: Path) -> Path:
    """Return the temporary path at which `path` is written. Its name is short, and no user would choose it."""
    return path.with_name(f".nemo2onnx-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.part")


def json_text(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def write_json(path: Path, value: object) -> None:
    write_text(path, json_text(value))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged. Delete it and build again.") from error


def describe_substitute(head: bytes) -> str | None:
    """Describe what a server sent in place of a real file, going by its first bytes. Return None for anything else."""
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "an HTML page"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    return None


def describe_damage(path: Path) -> str:
    """Describe what is wrong with a file that could not be read as its kind."""
    with path.open("rb") as file:
        return describe_substitute(file.read(1024)) or "cut short, damaged or of another kind"


def is_utf8(text: str) -> bool:
    """Return whether a file name was valid UTF-8. Python decodes any other bytes to surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


def file_hashes(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file in `folder`, by its path there."""
    return {name: sha256_of(path) for name, path in files_in(folder).items()}


def ensure_folder(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
