"""Keep slow results on disk, named by what they were computed from."""

import hashlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else part)
    return hashed.hexdigest()[:10]


def made(path: Path, write: Callable[[Path], object]) -> Path:
    """`path`, which `write` fills if it is missing. An interrupted run leaves nothing under that name."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial, start = path.with_name(f"partial-{path.name}"), time.process_time()
        write(partial)
        partial.replace(path)
        print(f"{path}: {time.process_time() - start:.0f} s", file=sys.stderr)
    return path


def cached(path: Path, compute: Callable[[], T]) -> T:
    made(path, lambda partial: partial.write_bytes(pickle.dumps(compute())))
    result: T = pickle.loads(path.read_bytes())
    return result
