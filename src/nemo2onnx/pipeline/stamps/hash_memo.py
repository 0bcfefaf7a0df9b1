"""Remember the SHA-256 of large files between runs."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, sha256_of, write_json


def remembered_hashes(paths: Iterable[Path], memo: Path, read_only: bool = False) -> dict[Path, str]:
    """Return each file's SHA-256, reading only files that have changed. `memo` keeps the hashes of the last call."""
    known: dict[str, str] = {}
    with suppress(FileNotFoundError, UserError):
        known = read_json(memo)
    states = {path: _state(path) for path in paths}
    hashes = {
        state: known.get(state) or sha256_of(path)
        for path, state in tqdm(states.items(), "hashing", leave=False, disable=None, delay=2)
    }
    if hashes != known and not read_only:
        write_json(memo, hashes)
    return {path: hashes[state] for path, state in states.items()}


def _state(path: Path) -> str:
    stat = path.stat()  # The ctime is included because `cp -p` and rsync can keep a file's mtime.
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
