"""Find the recordings in a folder."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from nemo2onnx.core.errors import UserError

SUFFIXES = frozenset(
    """3gp aac ac3 aif aifc aiff amr ape au avi awb caf flac flv gsm m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mts
    oga ogg ogv opus rf64 sph spx ts w64 wav wave webm wma wmv wv""".split()  # noqa: SIM905
)


def recordings_in(
    root: Path, ignored: Counter[str], is_left_out: Callable[[Path], bool] = lambda folder: False
) -> Iterator[Path]:
    """Yield the recordings under `root` in order of name, without hidden files.

    An unreadable subfolder is yielded in place of its files. `ignored` counts the other files by their suffix.
    """

    def files(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        try:
            if folder != root and is_left_out(folder):
                return
            (folder / "..").stat()  # This fails in a folder that can be listed but not entered.
            names = sorted(os.listdir(folder))  # noqa: PTH208, as names take less memory than paths
        except OSError as error:
            if folder == root:
                raise UserError(f"Cannot read {root}: {error.strerror}.") from error
            yield folder
            return
        for name in names:
            path = folder / name
            if name.startswith("."):
                continue
            if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir may raise before Python 3.14)
                if path.resolve() not in ancestors:
                    yield from files(path, ancestors | {path.resolve()})
            elif path.suffix[1:].lower() in SUFFIXES:
                yield path
            else:
                ignored[path.suffix.lower() or "no suffix"] += 1

    found = files(root, frozenset([root.resolve()]))
    if (first := next(found, None)) is None:
        raise UserError(f"{root} holds no recordings. If theirs is an unusual suffix, list them one by one.")
    yield first
    yield from found
