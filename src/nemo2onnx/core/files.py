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
    """Without its carriage returns: Git may rewrite line endings."""
    return hashlib.sha256(path.read_bytes().replace(b"\r", b"")).hexdigest()


def expand_home(path: str | Path) -> Path:
    """`Path.expanduser` raises if `~name` is no user's."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def link_or_copy(source: Path, destination: Path) -> None:
    """Give `source` a second name. Never a symbolic link: ONNX Runtime refuses those for external weights."""
    try:
        os.link(source.resolve(), destination)
    except OSError:  # another file system, or one without hard links
        shutil.copyfile(source, destination)


def without_symlinks(folder: Path, scratch: Path) -> Path:
    """`folder`, or its like in `scratch` if DVC's `cache.type` has filled it with symbolic links."""
    if not any(path.is_symlink() for path in folder.iterdir()):
        return folder
    return shutil.copytree(
        folder, scratch / folder.name, copy_function=lambda source, copy: link_or_copy(Path(source), Path(copy))
    )


def write_text(path: Path, text: str) -> None:
    """Replace `path` atomically, which also keeps the write out of any cache object that it is linked to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_of(path)
    try:
        partial.write_bytes(text.encode(errors="backslashreplace"))  # for a file name that is not UTF-8
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_output(path: Path, is_ours: Callable[[Path], bool] | None = None) -> None:
    """The rule for a file that a user names: it replaces only one that `is_ours` knows for this program's work."""
    if os.path.lexists(path) and not (is_ours and path.is_file() and not path.is_symlink() and is_ours(path)):
        cause = "exists already" + (", and nemo2onnx did not write it" if is_ours else "")
        raise UserError(f"{path} {cause}. Nothing is overwritten: choose another name, or move it away.")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"Cannot write {path}: {folder} is not a folder that you may write in.")


def write_output(path: Path, text: str, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Checked again now, because the file may have appeared while the work was done."""
    check_output(path, is_ours)
    write_text(path, text)


def partial_of(path: Path) -> Path:
    """Where `path` is written before it takes its name. It is no name of a user's, and it fits however long that is."""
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


def name_substitute(head: bytes) -> str | None:
    """What a file that starts with `head` is, if it is one of the things that get served in place of real files."""
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "an HTML page"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer"
    return None


def name_damage(path: Path) -> str:
    """What to call a file that is not what its name promises."""
    with path.open("rb") as file:
        return name_substitute(file.read(1024)) or "cut short, damaged or of another kind"


def is_utf8(text: str) -> bool:
    """Python stands in for a name's other bytes with surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


def file_hashes(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file in `folder`, by its path there."""
    return {name: sha256_of(path) for name, path in files_in(folder).items()}


def created(folder: Path) -> Path:
    """Create `folder` if it does not exist, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder
