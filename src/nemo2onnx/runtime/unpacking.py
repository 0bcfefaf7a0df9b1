"""Unpack an archive safely: into the user's cache folder to run it, or afresh to check it."""

import json
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nemo2onnx.core.clutter import files_in, is_clutter
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.core.installation import cache_folder
from nemo2onnx.core.tar_limits import open_tar

MOST_BYTES = 16 << 30
MOST_TEXT_BYTES = 64 << 20


@contextmanager
def freshly_unpacked(path: Path, scratch: Path) -> Iterator[Path]:
    """Yield the bundle's folder. An archive is unpacked anew, because the cached copy may have changed."""
    if not path.exists():
        raise UserError(f"There is nothing at {path}. Give an archive, or the folder that it unpacks to.")
    if path.is_dir():
        yield path
        return
    # Windows cannot delete a file that is still mapped, and that error would hide the one that matters.
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        yield unpack(path, Path(folder))


def cached_folder(archive: Path) -> Path:
    """Return the archive's folder in the user's cache. Unpacking is slow, so an intact folder is reused."""
    folder = cache_folder() / sha256_of(archive)[:32]
    record = folder.with_suffix(".json")
    if _is_intact(folder, record):
        return folder
    print(f"Unpacking {archive.name} into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        files = files_in(unpack(archive, Path(scratch)))
        new_record = Path(scratch, record.name)
        new_record.write_text(json.dumps({name: sha256_of(path) for name, path in files.items()}))
        # The files are moved one by one, so that another process which is reading the folder never misses one.
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(folder / name)
        new_record.replace(record)
    return folder


def _is_intact(folder: Path, record: Path) -> bool:
    """Check the files by their hashes, because a power cut can lose a file's data and keep its size and times."""
    try:
        hashes = json.loads(record.read_bytes())
        return bool(hashes) and all(sha256_of(folder / name) == sha256 for name, sha256 in hashes.items())
    except (OSError, ValueError, AttributeError):
        return False


def unpack(archive: Path, empty_folder: Path) -> Path:
    """Unpack `archive` into `empty_folder`, and return the one folder that it holds."""
    _extract(archive, empty_folder)
    tops = list(empty_folder.iterdir())
    if len(tops) != 1 or not tops[0].is_dir():
        raise UserError(f"{archive} is not a nemo2onnx archive: it does not hold exactly one folder.")
    return tops[0]


def _extract(archive: Path, folder: Path) -> None:
    try:
        with open_tar(archive, MOST_BYTES) as (tar, members):
            for member in members:
                if is_clutter(member.name):
                    continue
                if not (member.isfile() or member.isdir()):
                    raise UserError(f"{archive} holds {member.name}, which is not a plain file.")
                # Text files are later read into memory whole.
                if member.name.endswith((".json", ".txt")) and member.size > MOST_TEXT_BYTES:
                    raise UserError(
                        f"{archive} holds {member.name}, which passes the limit of {MOST_TEXT_BYTES:,} bytes."
                    )
                tar.extract(member, folder, filter="data")
    except tarfile.TarError as error:
        raise UserError(f"{archive} is damaged, or not an archive: {str(error).splitlines()[0]}") from error
